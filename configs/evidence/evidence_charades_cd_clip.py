_base_ = ["../_base_/datasets/charades_cd_clip.py", "../_base_/models/evidence.py"]

model = dict(text_encoder=dict(words=dict(file="glove/glove.6B.300d.charades.txt")))
train_cfg = dict(max_epochs=8)
train_dataloader = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1.2e-2, weight_decay=0.7))
default_hooks = dict(checkpoint=dict(save_best=None))
