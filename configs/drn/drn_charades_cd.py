# Not yet trained.
_base_ = ["../_base_/datasets/charades_cd.py", "../_base_/models/drn.py"]

train_cfg = dict(max_epochs=30)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
