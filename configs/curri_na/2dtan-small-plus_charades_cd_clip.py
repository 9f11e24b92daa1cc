_base_ = "../tan2d/2dtan-small-plus_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "plus")
