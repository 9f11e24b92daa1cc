# The paper's recipe, with its stages scaled from 20 epochs to 200. Not yet trained.
# At its weight of 5 the attention went flat on the CLIP subset, and the answer became constant.
_base_ = ["../ablr/ablr_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=20, weight=0.3),
            vc=dict(start=50, weight=0.3),
            ss=dict(start=130, weight=0.3),
        )
    )
)
