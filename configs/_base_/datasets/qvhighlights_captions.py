_base_ = "../runtime.py"
train_dataloader = val_dataloader = test_dataloader = dict(
    num_workers=0,  # It all fits in the cache.
    dataset=dict(
        annotations=dict(
            train="qvhighlights_captions/train.jsonl",
            val="qvhighlights_captions/val.jsonl",
            iid="qvhighlights_captions/iid.jsonl",
            ood="qvhighlights_captions/ood.jsonl",
        ),
        features="qvhighlights_captions/features",
        num_clips=75,
    ),
)
