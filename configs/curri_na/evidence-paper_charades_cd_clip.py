# The paper's recipe in place of ours, scaled to 8 epochs. On val, its weight of 5 is too much.
_base_ = "../evidence/evidence_charades_cd_clip.py"
__import__("mmvg_curri").use_recipe(_base_, "paper", weight=1)
