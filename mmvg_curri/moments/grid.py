"""The grid of candidate moments that 2D-TAN scores."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmvg_curri.utils.errors import UserError


def candidate_mask(num_units: int, scales: Sequence[int]) -> Tensor:
    """The (N, N) bool map whose cell (i, j) marks the candidate that spans units i to j.

    `scales` gives the number of lengths on each level. Level 0 steps by one unit in start and
    in length, and each later level doubles that step.
    """
    if num_units < 1 or not scales or min(scales) < 1:
        raise UserError(f"num_units and scales must be positive, got {num_units} and {scales}")
    mask = torch.zeros(num_units, num_units, dtype=torch.bool)
    length = 0
    for level, count in enumerate(scales):
        step = 2**level
        for _ in range(count):
            length += step
            mask.diagonal(length - 1)[::step] = True
    return mask


def candidate_spans(mask: Tensor) -> Tensor:
    """The (K, 2) `[start, end)` of a mask's candidates in units, in row-major order."""
    return mask.nonzero() + torch.tensor([0, 1], device=mask.device)
