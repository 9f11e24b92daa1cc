# As 2dtan-small_charades_cd_clip.py, on 32 units and MiniLM's words.
_base_ = ["../_base_/datasets/qvhighlights_captions.py", "../_base_/models/2dtan_small.py"]

words = dict(_delete_=True, type="HuggingFaceWords", name="sentence-transformers/all-MiniLM-L6-v2")
model = dict(
    backbone=dict(in_channels=384, num_units=32),
    text_encoder=dict(words=words),
    head=dict(num_units=32, scales=[16, 8]),
)
train_dataloader = dict(batch_size=64, dataset=dict(num_clips=32))
val_dataloader = test_dataloader = dict(dataset=dict(num_clips=32))
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
default_hooks = dict(checkpoint=dict(save_best="mIoU"))
