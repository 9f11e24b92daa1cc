_base_ = ["../_base_/datasets/tacos.py", "../_base_/models/2dtan_128.py"]

model = dict(
    backbone=dict(in_channels=4096), text_encoder=dict(words=dict(file="glove/glove.6B.300d.txt"))
)
