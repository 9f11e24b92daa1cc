# The paper's recipe in place of ours, scaled to 8 epochs. On val, its weight of 5 is too much.
_base_ = ["../evidence/evidence_charades_cd_clip.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=1, weight=1), vc=dict(start=2, weight=1), ss=dict(start=5, weight=1)
        )
    )
)
