# As moment-detr-small-helped_charades_cd_clip.py, on MiniLM's words and for more epochs.
_base_ = "../tan2d/2dtan-small_qvhighlights_captions.py"

model = dict(
    backbone=dict(type="ProjectionBackbone", num_units=16, dropout=0.1, positions=20),
    text_encoder=dict(type="ProjectionTextEncoder", dropout=0.1, norm=True),
    head=dict(
        _delete_=True,
        type="MomentDETR",
        channels=64,
        num_units=16,
        num_queries=5,
        num_layers=1,
        num_heads=4,
        feedforward=128,
        dropout=0,
        span_weight=10,
        giou_weight=1,
        class_weight=4,
        saliency_weight=30,
        num_pairs=32,
    ),
)
train_cfg = dict(max_epochs=50)
train_dataloader = dict(batch_size=16)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3), clip_grad=dict(max_norm=0.1))
