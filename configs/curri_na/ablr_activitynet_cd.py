# The paper's recipe, with its stages scaled from 20 epochs to 200. Not yet trained.
_base_ = ["../ablr/ablr_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=20, weight=15),
            vc=dict(start=50, weight=15),
            ss=dict(start=130, weight=15),
        )
    )
)
