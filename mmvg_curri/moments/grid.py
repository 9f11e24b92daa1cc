"""The grid of candidate moments that 2D-TAN scores, and each candidate's feature."""

from collections.abc import Sequence
from typing import Any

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


def span_maximum(units: Tensor, spans: Tensor) -> Tensor:
    """The (K, ...) maxima of (N, ...) `units` over (K, 2) `[start, end)` spans."""
    count = len(units)
    # Level l holds the maxima of 2**l units. Two overlapping entries cover any span.
    levels = [units]
    while 2 ** len(levels) <= count:
        below = levels[-1]
        levels.append(_Maximum.apply(below, below.roll(-(2 ** (len(levels) - 1)), dims=0)))
    table = torch.cat(levels)
    level = (spans[:, 1] - spans[:, 0] + 0.5).log2().long()
    left = table.index_select(0, level * count + spans[:, 0])
    return _Maximum.apply(left, table.index_select(0, level * count + spans[:, 1] - 2**level))


class _Maximum(torch.autograd.Function):
    """`torch.maximum`, but a tie's gradient goes to the first, as in max pooling.

    That keeps one mask in place of both inputs, and is several times faster on a CPU.
    """

    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        if any(ctx.needs_input_grad):
            ctx.save_for_backward(torch.ge(first, second, out=torch.empty_like(first)))
        return first.maximum(second)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        to_first = gradient * ctx.saved_tensors[0]
        return to_first, gradient - to_first
