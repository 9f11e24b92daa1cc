_base_ = ["../tan2d/2dtan-small-plus_qvhighlights_captions.py", "../_base_/plus.py"]

model = _base_.plus_model
default_hooks = dict(curriculum=dict(stages=_base_.plus_stages))
