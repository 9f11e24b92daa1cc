# The paper's recipe, with its stages scaled from 20 epochs to 30. Not yet trained.
_base_ = ["../scdm/scdm_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=3, weight=15), vc=dict(start=8, weight=15), ss=dict(start=20, weight=15)
        )
    )
)
