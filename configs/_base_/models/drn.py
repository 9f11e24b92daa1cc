# DRN at width 512, on our schedule.
model = dict(
    type="Grounder",
    backbone=dict(type="PoolingBackbone", in_channels=1024, channels=512, num_units=32),
    text_encoder=dict(
        type="LSTMTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=512,
        num_layers=1,
        bidirectional=True,
        mean_pooling=True,
    ),
    head=dict(type="DRNHead", channels=512, num_units=32),
)
