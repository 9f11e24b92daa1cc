# The settings of Lan et al. (AAAI 2023), narrowed to width 64.
_base_ = "../tan2d/2dtan-deep_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
model = dict(chunk_size=16)
