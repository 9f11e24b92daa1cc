# TSP-PRL with its width and optimiser for Charades. The number of epochs is ours.
model = dict(
    type="Grounder",
    backbone=dict(type="ProjectionBackbone", in_channels=1024, channels=1024, num_units=32),
    text_encoder=dict(
        type="ProjectionTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=1024,
    ),
    head=dict(type="TSPPRL", channels=1024, num_units=32),
)
