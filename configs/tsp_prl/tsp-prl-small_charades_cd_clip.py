# Narrowed, and tuned on val.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    backbone=dict(type="ProjectionBackbone", dropout=0.3),
    text_encoder=dict(type="ProjectionTextEncoder", norm=True),
    head=dict(_delete_=True, type="TSPPRL", channels=64, num_units=16, num_steps=10, turn_steps=20),
)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
