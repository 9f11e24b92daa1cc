# What helps any model, and is not debiasing: boundary offsets, averaged weights, larger steps.
_base_ = "2dtan-small_charades_cd_clip.py"

model = dict(head=dict(offset_weight=0.1))
default_hooks = dict(ema=dict(type="EMAHook", momentum=0.01))
optim_wrapper = dict(optimizer=dict(lr=4e-3))
