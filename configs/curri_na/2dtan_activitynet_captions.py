# The paper's curriculum for Charades-CD, not tuned for this dataset.
_base_ = ["../tan2d/2dtan_activitynet_captions.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=3, weight=5), vc=dict(start=7, weight=5), ss=dict(start=18, weight=5)
        )
    )
)
