# Not yet trained.
# At its weight of 5 the attention went flat on the CLIP subset, and the answer became constant.
_base_ = "../ablr/ablr_charades_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper", weight=0.3)
