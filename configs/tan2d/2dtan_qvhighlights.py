_base_ = ["../_base_/datasets/qvhighlights.py", "../_base_/models/2dtan_64.py"]

model = dict(
    backbone=dict(in_channels=2816), text_encoder=dict(words=dict(file="glove/glove.6B.300d.txt"))
)
