# As vslnet-small_charades_cd_clip.py, on 32 units and MiniLM's words.
_base_ = "../tan2d/2dtan-small_qvhighlights_captions.py"

model = dict(
    backbone=dict(type="ProjectionBackbone", dropout=0.2),
    text_encoder=dict(type="ProjectionTextEncoder", dropout=0.2),
    head=dict(
        _delete_=True,
        type="VSLNet",
        channels=64,
        num_units=32,
        num_blocks=1,
        num_heads=4,
        dropout=0.1,
        highlight_weight=50,
    ),
)
train_cfg = dict(max_epochs=10)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=3e-3), clip_grad=dict(max_norm=1))
