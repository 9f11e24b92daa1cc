_base_ = "../runtime.py"
train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(
        # The labels of its own test split are not public, so its val is our test.
        annotations=dict(
            train="qvhighlights/highlight_train_release.jsonl",
            test="qvhighlights/highlight_val_release.jsonl",
        ),
        features=["qvhighlights/slowfast_features", "qvhighlights/clip_features"],
        source="https://github.com/jayleicn/moment_detr (see docs/data.md)",
    )
)
