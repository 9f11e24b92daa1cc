# Not yet tuned; see docs/heads.md.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    backbone=dict(num_units=32),
    text_encoder=dict(bidirectional=True, mean_pooling=True),
    head=dict(_delete_=True, type="ABLR", channels=64, num_units=32),
)
train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
