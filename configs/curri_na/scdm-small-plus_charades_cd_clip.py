_base_ = ["../scdm/scdm-small_charades_cd_clip.py", "../_base_/plus.py"]

model = _base_.plus_model
default_hooks = dict(curriculum=dict(stages=_base_.plus_stages))
