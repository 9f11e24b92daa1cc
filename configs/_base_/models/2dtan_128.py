# 2D-TAN as published for TACoS: 128 units, eight layers of 5 x 5.
_base_ = "2dtan_16.py"
model = dict(
    backbone=dict(in_channels=4096, num_units=128),
    head=dict(num_units=128, scales=[16, 8, 8, 8], iou_range=(0.3, 0.7), nms_threshold=0.4),
    chunk_size=2,
)
