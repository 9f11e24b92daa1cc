# The settings of Lan et al. (AAAI 2023), narrowed to width 64.
_base_ = ["../tan2d/2dtan-deep_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives, chunk_size=16)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=3, weight=5), vc=dict(start=7, weight=5), ss=dict(start=18, weight=5)
        )
    )
)
