"""Negatives, moves, their losses, the curriculum, the prior and the decoder, in plain PyTorch.

`Debiaser` puts them to work in any training loop; see docs/own_loop.md.
"""

from mmvg_curri.debias.batch import DebiasedBatch
from mmvg_curri.debias.contrast import InBatchContrast
from mmvg_curri.debias.curriculum import Curriculum, Stage
from mmvg_curri.debias.debiaser import Debiaser
from mmvg_curri.debias.decoder import ExpectedRecallDecoder
from mmvg_curri.debias.false_negatives import SimilarSentenceFilter
from mmvg_curri.debias.losses import sigmoid_loss, softmax_loss
from mmvg_curri.debias.moves import CropVideo, Move, PadVideo, RollVideo
from mmvg_curri.debias.negatives import (
    CrossVideoClipNA,
    CrossVideoNA,
    NegativeAugmentation,
    Negatives,
    SelfShuffleNA,
)
from mmvg_curri.debias.prior import PositionPrior
from mmvg_curri.debias.recipes import Recipe, paper_recipe, plus_recipe, recommended_recipe

__all__ = [
    "CropVideo",
    "CrossVideoClipNA",
    "CrossVideoNA",
    "Curriculum",
    "DebiasedBatch",
    "Debiaser",
    "ExpectedRecallDecoder",
    "InBatchContrast",
    "Move",
    "NegativeAugmentation",
    "Negatives",
    "PadVideo",
    "PositionPrior",
    "Recipe",
    "RollVideo",
    "SelfShuffleNA",
    "SimilarSentenceFilter",
    "Stage",
    "paper_recipe",
    "plus_recipe",
    "recommended_recipe",
    "sigmoid_loss",
    "softmax_loss",
]
