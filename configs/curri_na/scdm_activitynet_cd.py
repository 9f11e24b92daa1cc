# Not yet trained.
_base_ = "../scdm/scdm_activitynet_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper-activitynet")
