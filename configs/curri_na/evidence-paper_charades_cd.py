# The paper's recipe in place of ours, scaled to 8 epochs. Not yet trained.
_base_ = "../evidence/evidence_charades_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "paper", weight=1)
