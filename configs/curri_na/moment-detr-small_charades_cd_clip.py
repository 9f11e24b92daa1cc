# The paper's recipe, with its stages scaled from 30 epochs to 20.
# At its weight of 5, val lost nothing to shuffled clips.
_base_ = ["../moment_detr/moment-detr-small_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=2, weight=1), vc=dict(start=5, weight=1), ss=dict(start=12, weight=1)
        )
    )
)
