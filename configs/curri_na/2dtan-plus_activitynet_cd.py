_base_ = ["../tan2d/2dtan-plus_activitynet_cd.py", "../_base_/plus.py"]

model = _base_.plus_model
default_hooks = dict(curriculum=dict(stages=_base_.plus_stages))
