# The recommended model, with stills added to half of the videos so that it bears a delay.
_base_ = "evidence_charades_cd_clip.py"

model = dict(moves=dict(pad=dict(type="PadVideo")))
default_hooks = dict(curriculum=dict(stages=dict(pad=dict(start=1, weight=0.5))))
