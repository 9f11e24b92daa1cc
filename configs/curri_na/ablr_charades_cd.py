# The paper's recipe, with its stages scaled from 30 epochs to 200. Not yet trained.
_base_ = ["../ablr/ablr_charades_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=20, weight=5), vc=dict(start=47, weight=5), ss=dict(start=120, weight=5)
        )
    )
)
