# Not yet trained.
_base_ = ["../_base_/datasets/activitynet_cd.py", "../_base_/models/scdm.py"]

model = dict(backbone=dict(in_channels=4096))
train_cfg = dict(max_epochs=30)
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
