_base_ = "../acrn/acrn-small_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
