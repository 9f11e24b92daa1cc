# The settings of Lan et al. (AAAI 2023).
_base_ = "../tan2d/2dtan_activitynet_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper-activitynet")
