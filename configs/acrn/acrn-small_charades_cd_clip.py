# Narrowed, and tuned on val. The bias keeps the attention from blurring the window.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    text_encoder=dict(type="ProjectionTextEncoder", norm=True),
    head=dict(
        _delete_=True,
        type="ACRN",
        channels=64,
        num_units=16,
        lengths=[0.25, 0.3125, 0.375, 0.5],
        context=0.0625,
        pooling=4,
        hidden=64,
        window_bias=6,
    ),
)
train_cfg = dict(max_epochs=10)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
