# 2D-TAN as published for ActivityNet: 64 units, four layers of 9 x 9.
_base_ = "2dtan_16.py"
model = dict(
    backbone=dict(in_channels=4096, num_units=64),
    head=dict(num_units=64, scales=[16, 8, 8], kernel_size=9, num_layers=4, nms_threshold=0.5),
    chunk_size=8,
)
