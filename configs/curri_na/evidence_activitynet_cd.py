# Not yet trained: the settings are those of the CLIP subset.
_base_ = "../evidence/evidence_activitynet_cd.py"
__import__("mmvg_curri").use_recipe(_base_, "recommended")
