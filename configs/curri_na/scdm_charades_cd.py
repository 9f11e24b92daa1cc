# The paper's recipe. Not yet trained.
_base_ = ["../scdm/scdm_charades_cd.py", "../_base_/negatives.py"]

model = dict(negatives=_base_.paper_negatives)
default_hooks = dict(
    curriculum=dict(
        stages=dict(
            cc=dict(start=3, weight=5), vc=dict(start=7, weight=5), ss=dict(start=18, weight=5)
        )
    )
)
