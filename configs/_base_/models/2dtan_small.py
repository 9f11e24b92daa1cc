# A narrow 2D-TAN that trains in minutes on a CPU.
_base_ = "2dtan_16.py"
model = dict(
    standardize=True,
    backbone=dict(in_channels=768, channels=64),
    text_encoder=dict(
        words=dict(file="glove/glove.6B.300d.charades.txt"), channels=64, num_layers=1
    ),
    head=dict(channels=64, kernel_size=3, num_layers=2, score_bias=-3.0),
    chunk_size=None,
)
