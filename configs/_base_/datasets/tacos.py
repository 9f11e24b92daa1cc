_base_ = "../runtime.py"
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(
        annotations=dict(train="tacos/train.json", val="tacos/val.json", test="tacos/test.json"),
        features="tacos/tall_c3d_features.hdf5",
    )
)
val_evaluator = test_evaluator = dict(protocol="tacos")
