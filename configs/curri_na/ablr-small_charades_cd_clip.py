# The paper's recipe, with its stages scaled from 30 epochs to 10.
# At its weight of 5 the attention went flat on the CLIP subset, and the answer became constant.
_base_ = ["../ablr/ablr-small_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=1, weight=0.3), vc=dict(start=2, weight=0.3), ss=dict(start=6, weight=0.3)
        )
    )
)
