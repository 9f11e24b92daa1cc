# Not yet trained.
_base_ = "../acrn/acrn_activitynet_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper-activitynet")
