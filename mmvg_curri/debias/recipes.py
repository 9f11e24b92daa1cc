"""Recipes: which parts train together, and when each joins."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import nn

from mmvg_curri.debias.contrast import InBatchContrast
from mmvg_curri.debias.curriculum import Stage
from mmvg_curri.debias.false_negatives import SimilarSentenceFilter
from mmvg_curri.debias.moves import RollVideo
from mmvg_curri.debias.negatives import CrossVideoClipNA, CrossVideoNA, SelfShuffleNA
from mmvg_curri.debias.prior import PositionPrior


@dataclass(frozen=True)
class Recipe:
    """The parts of a `Debiaser`, under the names that a config gives them.

    Attributes:
        stages: One for each negative, move and batch loss, by its name.
        negative_loss: "l1" or "bce".
    """

    stages: Mapping[str, Stage] = field(default_factory=dict)
    negatives: Mapping[str, nn.Module] = field(default_factory=dict)
    moves: Mapping[str, nn.Module] = field(default_factory=dict)
    negative_filter: SimilarSentenceFilter | None = None
    negative_loss: str = "l1"
    batch_losses: Mapping[str, nn.Module] = field(default_factory=dict)
    prior: PositionPrior | None = None


def recommended_recipe(prior_weight: float = 0.5) -> Recipe:
    """That of the ``evidence`` configs: an explicit prior, and a contrast within the batch."""
    return Recipe(
        stages={"contrast": Stage(start=1)},
        batch_losses={"contrast": InBatchContrast()},
        prior=PositionPrior(prior_weight),
    )


def paper_recipe(epochs: int = 30, weight: float = 5.0) -> Recipe:
    """Lan et al.'s three negatives, with their stages for Charades-CD scaled to `epochs`."""
    starts = {"cc": 3, "vc": 7, "ss": 18}
    return Recipe(
        stages={
            name: Stage(max(1, round(at * epochs / 30)), weight) for name, at in starts.items()
        },
        negatives={"cc": CrossVideoClipNA(), "vc": CrossVideoNA(), "ss": SelfShuffleNA()},
    )


def plus_recipe() -> Recipe:
    """That of the ``-plus`` configs: rolled videos, and from epoch 2 filtered other videos."""
    return Recipe(
        stages={"roll": Stage(start=1), "vc": Stage(start=2)},
        negatives={"vc": CrossVideoNA()},
        moves={"roll": RollVideo()},
        negative_filter=SimilarSentenceFilter(),
        negative_loss="bce",
    )
