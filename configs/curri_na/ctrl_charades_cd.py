# The paper's recipe, with its stages scaled from 30 epochs to 20. Not yet trained.
_base_ = ["../ctrl/ctrl_charades_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=2, weight=5), vc=dict(start=5, weight=5), ss=dict(start=12, weight=5)
        )
    )
)
