_base_ = "../vslnet/vslnet-small_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
