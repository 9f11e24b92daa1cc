# 2D-TAN as published for Charades: 16 units, eight layers of 5 x 5.
model = dict(
    type="Grounder",
    backbone=dict(type="PoolingBackbone", in_channels=1024, channels=512, num_units=16),
    text_encoder=dict(
        type="LSTMTextEncoder",
        words=dict(type="GloVeWords", file="glove/glove.840B.300d.txt"),
        channels=512,
        num_layers=3,
    ),
    head=dict(
        type="TAN2D",
        channels=512,
        num_units=16,
        scales=[16],
        kernel_size=5,
        num_layers=8,
        iou_range=(0.5, 1.0),
        nms_threshold=0.45,
    ),
    chunk_size=32,
)
