# Four times the steps and a steadier saliency, without which rolled videos teach it nothing.
_base_ = "moment-detr-small_charades_cd_clip.py"

model = dict(head=dict(num_pairs=32))
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=1e-3))
