# Narrowed, and tuned on val.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    text_encoder=dict(bidirectional=True, mean_pooling=True),
    head=dict(
        _delete_=True, type="CTRL", channels=64, num_units=16, lengths=[0.25, 0.3125, 0.375, 0.5]
    ),
)
train_cfg = dict(max_epochs=12)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
