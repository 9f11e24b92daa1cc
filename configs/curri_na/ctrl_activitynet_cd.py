# The paper's recipe. Not yet trained.
_base_ = ["../ctrl/ctrl_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=2, weight=15), vc=dict(start=5, weight=15), ss=dict(start=13, weight=15)
        )
    )
)
