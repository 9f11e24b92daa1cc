# Not yet tuned; see docs/heads.md.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    backbone=dict(type="ProjectionBackbone", num_units=32, dropout=0.2),
    text_encoder=dict(type="ProjectionTextEncoder", dropout=0.2),
    head=dict(_delete_=True, type="VSLNet", channels=64, num_units=32, num_blocks=2, num_heads=4),
)
train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3), clip_grad=dict(max_norm=1))
