# Moment-DETR with its width and schedule for QVHighlights.
model = dict(
    type="Grounder",
    backbone=dict(
        type="ProjectionBackbone",
        in_channels=1024,
        channels=256,
        num_units=64,
        num_layers=2,
        dropout=0.5,
        norm=True,
        positions=1,
    ),
    text_encoder=dict(
        type="ProjectionTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=256,
        num_layers=2,
        dropout=0.5,
        norm=True,
    ),
    head=dict(type="MomentDETR", channels=256, num_units=64),
)
