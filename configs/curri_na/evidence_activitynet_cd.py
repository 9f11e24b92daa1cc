# Not yet trained: the settings are those of the CLIP subset.
_base_ = ["../evidence/evidence_activitynet_cd.py", "../_base_/recommended.py"]

model = _base_.recommended_model
default_hooks = dict(curriculum=dict(stages=_base_.recommended_stages))
