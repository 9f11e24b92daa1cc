# Shuffled videos alone.
_base_ = "../2dtan_charades_cd.py"

default_hooks = dict(curriculum=dict(stages=dict(cc=None, vc=None, ss=dict(start=1))))
