# The paper's recipe, with its stages scaled from 20 epochs to 100. Not yet trained.
_base_ = ["../vslnet/vslnet_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=10, weight=15), vc=dict(start=25, weight=15), ss=dict(start=65, weight=15)
        )
    )
)
