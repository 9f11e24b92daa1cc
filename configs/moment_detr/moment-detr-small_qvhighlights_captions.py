# Narrowed, and tuned on val. Saliency needs more weight, or the queries learn the prior alone.
_base_ = "../tan2d/2dtan-small_qvhighlights_captions.py"

model = dict(
    backbone=dict(type="ProjectionBackbone", dropout=0.1, positions=20),
    text_encoder=dict(type="ProjectionTextEncoder", dropout=0.1, norm=True),
    head=dict(
        _delete_=True,
        type="MomentDETR",
        channels=64,
        num_units=32,
        num_queries=5,
        num_layers=1,
        num_heads=4,
        feedforward=128,
        dropout=0,
        span_weight=1,
        giou_weight=2,
        class_weight=8,
        saliency_weight=30,
    ),
)
train_cfg = dict(max_epochs=20)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-3), clip_grad=dict(max_norm=0.1))
