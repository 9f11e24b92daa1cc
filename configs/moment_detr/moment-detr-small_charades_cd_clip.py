# Not yet tuned; see docs/heads.md.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

projection = dict(num_layers=2, dropout=0.3, norm=True)
model = dict(
    backbone=dict(projection, type="ProjectionBackbone", num_units=32, positions=True),
    text_encoder=dict(projection, type="ProjectionTextEncoder"),
    head=dict(
        _delete_=True, type="MomentDETR", channels=64, num_heads=4, feedforward=128, dropout=0
    ),
)
train_cfg = dict(max_epochs=12)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3), clip_grad=dict(max_norm=0.1))
