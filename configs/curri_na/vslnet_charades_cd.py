# The paper's recipe, with its stages scaled from 30 epochs to 100. Not yet trained.
_base_ = ["../vslnet/vslnet_charades_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=10, weight=5), vc=dict(start=23, weight=5), ss=dict(start=60, weight=5)
        )
    )
)
