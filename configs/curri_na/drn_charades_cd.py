# Not yet trained.
_base_ = "../drn/drn_charades_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
