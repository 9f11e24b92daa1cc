# Not yet trained: the settings are those of the CLIP subset.
_base_ = ["../_base_/datasets/charades_cd.py", "../_base_/models/evidence.py"]

model = dict(
    backbone=dict(in_channels=1024), text_encoder=dict(words=dict(file="glove/glove.840B.300d.txt"))
)
train_cfg = dict(max_epochs=8)
train_dataloader = dict(batch_size=64, dataset=dict(num_clips=32))
val_dataloader = test_dataloader = dict(dataset=dict(num_clips=32))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1.2e-2, weight_decay=0.7))
default_hooks = dict(checkpoint=dict(save_best=None))
