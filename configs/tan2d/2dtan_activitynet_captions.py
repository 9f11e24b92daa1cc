_base_ = ["../_base_/datasets/activitynet_captions.py", "../_base_/models/2dtan_64.py"]

model = dict(
    backbone=dict(in_channels=500), text_encoder=dict(words=dict(file="glove/glove.6B.300d.txt"))
)
