# Narrowed, and tuned on val. The attention needs more weight to come to follow the video.
_base_ = "../tan2d/2dtan-small_charades_cd_clip.py"

model = dict(
    standardize=False,
    backbone=dict(type="ComponentBackbone", members=1),
    text_encoder=dict(bidirectional=True, mean_pooling=True),
    head=dict(
        _delete_=True, type="ABLR", channels=64, num_units=16, dropout=0.2, attention_weight=2
    ),
)
train_cfg = dict(max_epochs=10)
train_dataloader = dict(batch_size=32)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
