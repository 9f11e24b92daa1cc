_base_ = "../tan2d/2dtan-small_qvhighlights_captions.py"

model = dict(
    backbone=dict(num_units=32),
    head=dict(_delete_=True, type="DRNHead", channels=64, num_units=32),
)
