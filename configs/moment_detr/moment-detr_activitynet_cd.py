# Not yet trained.
_base_ = ["../_base_/datasets/activitynet_cd.py", "../_base_/models/moment_detr.py"]

model = dict(backbone=dict(in_channels=4096))
train_cfg = dict(max_epochs=200)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4), clip_grad=dict(max_norm=0.1)
)
