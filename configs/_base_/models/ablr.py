# ABLR with its width and schedule for ActivityNet.
model = dict(
    type="Grounder",
    backbone=dict(type="ProjectionBackbone", in_channels=1024, channels=256, num_units=128),
    text_encoder=dict(
        type="LSTMTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=256,
        num_layers=1,
        bidirectional=True,
        mean_pooling=True,
    ),
    head=dict(type="ABLR", channels=256, num_units=128),
)
