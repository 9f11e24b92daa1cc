# The settings of Lan et al. (AAAI 2023).
_base_ = ["../tan2d/2dtan_activitynet_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=2, weight=15), vc=dict(start=5, weight=15), ss=dict(start=13, weight=15)
        )
    )
)
