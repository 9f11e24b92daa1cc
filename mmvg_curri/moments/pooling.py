"""The feature of a moment: the element-wise maximum over its units."""

from typing import Any

import torch
from torch import Tensor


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
