# Simulated data that is generated on first use.
_base_ = ["../_base_/runtime.py", "../_base_/models/2dtan_small.py"]

train_dataloader = val_dataloader = test_dataloader = dict(
    num_workers=0, dataset=dict(type="ToyGroundingDataset", num_clips=32)
)
model = dict(
    backbone=dict(in_channels=32, channels=32),
    text_encoder=dict(words=dict(_delete_=True, type="RandomWords", width=32), channels=32),
    head=dict(channels=32),
)
train_cfg = dict(max_epochs=8)
optim_wrapper = dict(optimizer=dict(lr=5e-3))
default_hooks = dict(checkpoint=dict(save_best="mIoU"))
