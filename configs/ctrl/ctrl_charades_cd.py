# Not yet trained.
_base_ = ["../_base_/datasets/charades_cd.py", "../_base_/models/ctrl.py"]

train_cfg = dict(max_epochs=20)
train_dataloader = dict(batch_size=56)
optim_wrapper = dict(optimizer=dict(lr=5e-3, weight_decay=1e-5))
