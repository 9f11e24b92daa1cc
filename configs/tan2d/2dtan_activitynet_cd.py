_base_ = ["../_base_/datasets/activitynet_cd.py", "../_base_/models/2dtan_64.py"]

train_cfg = dict(max_epochs=20)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(optimizer=dict(lr=1e-4))
