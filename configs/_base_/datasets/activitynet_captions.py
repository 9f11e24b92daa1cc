_base_ = "../runtime.py"
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(
        annotations=dict(
            train="activitynet_captions/train.json",
            val="activitynet_captions/val.json",
            test="activitynet_captions/test.json",
        ),
        features="activitynet_captions/sub_activitynet_v1-3.c3d.hdf5",
        feature_key="c3d_features",
    )
)
