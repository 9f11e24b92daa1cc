# All three negatives, without a curriculum.
_base_ = "../2dtan_charades_cd.py"

default_hooks = dict(
    curriculum=dict(stages=dict(cc=dict(start=1), vc=dict(start=1), ss=dict(start=1)))
)
