# Not yet trained.
_base_ = ["../_base_/datasets/charades_cd.py", "../_base_/models/moment_detr.py"]

train_cfg = dict(max_epochs=200)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4), clip_grad=dict(max_norm=0.1)
)
