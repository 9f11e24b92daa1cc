_base_ = "../runtime.py"
train_dataloader = val_dataloader = test_dataloader = dict(
    num_workers=0,  # It all fits in the cache.
    dataset=dict(
        annotations=dict(
            train="charades_cd_clip/charades_train.json",
            val="charades_cd_clip/charades_val.json",
            iid="charades_cd_clip/charades_test_iid.json",
            ood="charades_cd_clip/charades_test_ood.json",
        ),
        features="charades_cd_clip/features",
        num_clips=32,
    ),
)
