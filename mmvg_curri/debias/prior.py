"""Where the training labels lie, as a term of its own that the model then need not learn."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvg_curri.utils.errors import UserError, not_fitted, warn

if TYPE_CHECKING:
    from mmvg_curri.datasets import GroundingDataset

_MAX_BINS = 1024


class PositionPrior(nn.Module):
    """The log density of the training moments, to add to a model's logits. A flat one is 0.

    Training adds it whole, so it explains position and leaves the video to the logits. A test
    adds `weight` times it.

    Args:
        weight: 1 expects moments where training had them, and 0 anywhere. It is no part of the
            state dict, so it can be changed on a finished checkpoint.
        bins: The density is tabulated at this many steps of start and of end.
        spread: The deviation of the Gaussian around each label, in bins.
        floor: The share of a flat density that is mixed in, so that no moment is ruled out.
    """

    density: Tensor

    def __init__(
        self, weight: float = 0.5, bins: int = 32, spread: float = 1.5, floor: float = 0.02
    ) -> None:
        super().__init__()
        if not (1 <= bins <= _MAX_BINS and spread >= 0.25 and 0 < floor <= 1):
            raise UserError(
                f"the prior needs 1 to {_MAX_BINS} bins, a spread from 0.25 and a floor above 0 "
                f"and up to 1, got {bins}, {spread} and {floor}"
            )
        self.weight, self.spread, self.floor = weight, spread, floor
        self.register_buffer("density", torch.zeros(bins + 1, bins + 1))
        self.fitted = False

    @property
    def weight(self) -> float:
        """The factor at test time."""
        return self._weight

    @weight.setter
    def weight(self, value: float) -> None:
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise UserError(f"the prior's weight must be a finite number, got {value!r:.60}")
        if not 0 <= value <= 1:
            warn(
                f"the prior's weight is {value:g}, where 0 ignores the prior and 1 counts it as "
                "training did; far from those, the prior alone decides the answers"
            )
        self._weight = value

    def fit(self, splits: Mapping[str, "GroundingDataset"]) -> None:
        """Learn from the training split."""
        self.learn(torch.tensor([share for q in splits["train"].queries for share in q.shares]))

    def learn(self, windows: Tensor) -> None:
        """Learn from the (M, 2) training labels, in shares of the video."""
        if not len(windows):
            raise UserError("the prior cannot be fitted on no labels")
        nodes = torch.arange(len(self.density), dtype=torch.float64)
        distances = nodes - windows.cpu().double()[..., None] * nodes[-1]
        start, end = torch.exp(-((distances / self.spread) ** 2) / 2).unbind(dim=1)
        valid = (nodes[:, None] < nodes).double()
        # Each label counts alike, also where the video's edge cuts its Gaussian off.
        start = start / ((start @ valid) * end).sum(dim=1, keepdim=True)
        density = start.T @ end * valid.sum() / len(windows)
        self.density.copy_((1 - self.floor) * density + self.floor)
        self.fitted = True

    def forward(self, windows: Tensor) -> Tensor:
        """The (...) log density at (..., 2) `windows` in shares of the video, unweighted."""
        if not self.fitted:
            raise not_fitted(self)
        # grid_sample takes (column, row) from -1 to 1.
        points = (2 * windows.to(self.density).flip(-1) - 1).reshape(1, 1, -1, 2)
        table = self.density[None, None]
        found = F.grid_sample(table, points, padding_mode="border", align_corners=True)
        return found.log().reshape(windows.shape[:-1])

    def of_ends(self, places: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, T) log densities of a moment's first clip, and of its last, unweighted.

        Args:
            places: (T,) the clips' numbers.
            lengths: (B, 1) how many clips each video has.
        """
        if not self.fitted:
            raise not_fitted(self)
        bins, spans = len(self.density) - 1, self.density.triu(1).to(places.device)
        # Only bin starts can start a moment, and only bin ends end one.
        starts, ends = spans.sum(dim=1)[:-1], spans.sum(dim=0)[1:]
        index = ((places + 0.5) * bins / lengths).long().clamp(max=bins - 1)
        first, last = ((1 - self.floor) * end / end.mean() + self.floor for end in (starts, ends))
        return first.log()[index], last.log()[index]

    def carry_over(self, weights: dict[str, Any], prefix: str) -> None:
        """Fine-tune under the new data's prior, not the checkpoint's."""
        weights.update(self.state_dict(prefix=prefix))

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        self.fitted |= prefix + "density" in state_dict
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
