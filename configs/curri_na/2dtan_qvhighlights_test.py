# QVHighlights' own three splits: val chooses the checkpoint, and test has its now public labels.
_base_ = "2dtan_qvhighlights.py"

train_dataloader = val_dataloader = test_dataloader = dict(
    dataset=dict(
        annotations=dict(
            val="qvhighlights/highlight_val_release.jsonl",
            test="qvhighlights/highlight_test_with_gt.jsonl",
        )
    )
)
