# The small plus model's offsets at full width, with weights averaged over a few epochs.
_base_ = "2dtan_activitynet_cd.py"

model = dict(standardize=True, head=dict(offset_weight=0.1))
default_hooks = dict(ema=dict(type="EMAHook", momentum=0.0005), checkpoint=dict(save_best="mIoU"))
