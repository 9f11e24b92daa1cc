_base_ = ["../evidence/evidence_charades_cd_clip.py", "../_base_/recommended.py"]

model = _base_.recommended_model
default_hooks = dict(curriculum=dict(stages=_base_.recommended_stages))
