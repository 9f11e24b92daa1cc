# CTRL with its width and schedule for TACoS.
model = dict(
    type="Grounder",
    backbone=dict(type="ProjectionBackbone", in_channels=1024, channels=1024, num_units=32),
    text_encoder=dict(
        type="ProjectionTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=1024,
    ),
    head=dict(type="CTRL", channels=1024, num_units=32),
)
