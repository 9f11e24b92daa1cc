# The paper's recipe, with its stages scaled from 30 epochs to 12.
_base_ = ["../ctrl/ctrl-small_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=1, weight=5), vc=dict(start=3, weight=5), ss=dict(start=7, weight=5)
        )
    )
)
