# Cross-video clips alone.
_base_ = "../2dtan_charades_cd.py"

default_hooks = dict(curriculum=dict(stages=dict(cc=dict(start=1), vc=None, ss=None)))
