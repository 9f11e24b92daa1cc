_base_ = ["../tan2d/2dtan_toy.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=2, weight=1), vc=dict(start=4, weight=1), ss=dict(start=6, weight=1)
        )
    )
)
