# The paper's recipe, with its stages scaled from 30 epochs to 10.
_base_ = ["../acrn/acrn-small_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=1, weight=5), vc=dict(start=2, weight=5), ss=dict(start=6, weight=5)
        )
    )
)
