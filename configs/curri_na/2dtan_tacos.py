# The paper's curriculum for Charades-CD, not tuned for this dataset.
_base_ = "../tan2d/2dtan_tacos.py"
__import__("mmvg_curri").use_recipe(_base_, "paper")
