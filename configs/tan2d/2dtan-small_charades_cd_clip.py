_base_ = ["../_base_/datasets/charades_cd_clip.py", "../_base_/models/2dtan_small.py"]

train_cfg = dict(max_epochs=20)
train_dataloader = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
# Val has 193 queries, on which a recall is noisier than the mean IoU.
default_hooks = dict(checkpoint=dict(save_best="mIoU"))
