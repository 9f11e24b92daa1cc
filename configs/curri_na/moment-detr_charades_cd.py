# Not yet trained.
_base_ = "../moment_detr/moment-detr_charades_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
