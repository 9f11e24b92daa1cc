# Other videos alone.
_base_ = "../2dtan_charades_cd.py"

default_hooks = dict(curriculum=dict(stages=dict(cc=None, vc=dict(start=1), ss=None)))
