# VSLNet with its width and schedule for Charades.
model = dict(
    type="Grounder",
    backbone=dict(
        type="ProjectionBackbone", in_channels=1024, channels=128, num_units=128, dropout=0.2
    ),
    text_encoder=dict(
        type="ProjectionTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=128,
        dropout=0.2,
    ),
    head=dict(type="VSLNet", channels=128, num_units=128),
)
param_scheduler = dict(type="LinearLR", start_factor=1, end_factor=0, convert_to_iter_based=True)
