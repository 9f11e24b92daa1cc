# Not yet trained.
_base_ = ["../_base_/datasets/activitynet_cd.py", "../_base_/models/ablr.py"]

model = dict(backbone=dict(in_channels=4096))
train_cfg = dict(max_epochs=200)
train_dataloader = dict(batch_size=100)
optim_wrapper = dict(optimizer=dict(lr=1e-3), clip_grad=dict(type="value", clip_value=1))
