_base_ = "../tan2d/2dtan_toy.py"
__import__("mmvg_curri").use_recipe(_base_, "paper", weight=1)
# Later than the paper's stages would be in 8 epochs.
default_hooks = dict(
    curriculum=dict(stages=dict(cc=dict(start=2), vc=dict(start=4), ss=dict(start=6)))
)
