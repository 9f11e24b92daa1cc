# Not yet trained.
_base_ = ["../_base_/datasets/activitynet_cd.py", "../_base_/models/vslnet.py"]

model = dict(backbone=dict(in_channels=4096))
train_cfg = dict(max_epochs=100)
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.01),
    paramwise_cfg=dict(bias_decay_mult=0, norm_decay_mult=0),
    clip_grad=dict(max_norm=1),
)
