_base_ = ["../_base_/datasets/charades_cd.py", "../_base_/models/2dtan_16.py"]

train_cfg = dict(max_epochs=30)
train_dataloader = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
