# At its weight of 5, val lost nothing to shuffled clips.
_base_ = "../moment_detr/moment-detr-small_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "paper", weight=1)
