_base_ = "../evidence/evidence_qvhighlights_captions.py"
__import__("mmvg_curri").use_recipe(_base_, "recommended")
