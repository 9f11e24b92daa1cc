_base_ = "../tan2d/2dtan-plus_activitynet_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "plus")
