"""Layers for several small models, the members, that train side by side in one pass.

Their tensors are (M, C, ...): members first and channels second, which makes each layer one
batched matrix product. On a CPU that is much faster than grouped convolutions of this size.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvg_curri.utils.errors import UserError


def member_width(channels: int, members: int) -> int:
    """The channels that each member has."""
    if members < 1 or channels < 1 or channels % members:
        raise UserError(f"channels={channels} is no multiple of members={members}")
    return channels // members


def uniform(*shape: int, gain: float = 1.0) -> nn.Parameter:
    """Weights as a linear layer starts with them, the last dimension being its inputs."""
    return nn.Parameter((2 * torch.rand(shape) - 1) * gain / shape[-1] ** 0.5)


def shift_matrices(count: int, kernel: int, dilation: int = 1) -> Tensor:
    """(kernel, T, T), each of which moves (..., T) by one tap when multiplied on the right.

    The edge is repeated: zeros would tell a unit how near the video's end it is.
    """
    taps = (torch.arange(kernel)[:, None] - kernel // 2) * dilation
    return (
        F.one_hot((torch.arange(count) + taps).clamp(0, count - 1), count).mT.float().contiguous()
    )


class FastDropout(nn.Dropout):
    """Dropout from a uniform draw, since torch's Bernoulli draw is slow on a CPU."""

    def forward(self, values: Tensor) -> Tensor:
        """Any shape, to the same."""
        if not self.training or not self.p:
            return values
        return values * torch.rand_like(values).gt_(self.p).div_(1 - self.p)


class MemberLinear(nn.Module):
    """A linear layer for each member."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = uniform(members, outputs, inputs, gain=gain)
        self.bias = nn.Parameter(torch.zeros(members, outputs, 1))

    def forward(self, values: Tensor) -> Tensor:
        """(M, inputs, ...), or (1, inputs, ...) that all members share, to (M, outputs, ...)."""
        if len(values) == 1:
            weight, bias = self.weight.flatten(0, 1), self.bias.flatten(0, 1)
            mixed = torch.addmm(bias, weight, values[0].flatten(1))
        else:
            mixed = torch.baddbmm(self.bias, self.weight, values.flatten(2))
        return mixed.view(*self.weight.shape[:2], *values.shape[2:])


class MemberConv(nn.Module):
    """A convolution over `count` units for each member."""

    shifts: Tensor

    def __init__(
        self,
        members: int,
        inputs: int,
        outputs: int,
        count: int,
        kernel: int,
        dilation: int = 1,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        self.register_buffer("shifts", shift_matrices(count, kernel, dilation), persistent=False)
        # The side with fewer channels is the one that is shifted.
        self.shifts_inputs = inputs <= outputs
        if self.shifts_inputs:
            self.mix = MemberLinear(members, inputs * kernel, outputs, gain)
        else:
            self.mix = MemberLinear(members, inputs, outputs * kernel, gain / kernel**0.5)

    def forward(self, values: Tensor) -> Tensor:
        """(M, inputs, B, N) to (M, outputs, B, N)."""
        members, _, rows, count = values.shape
        if self.shifts_inputs:
            moved = values.reshape(members, 1, -1, count) @ self.shifts
            return self.mix(moved.view(members, -1, rows, count))
        moved = self.mix(values).view(members, len(self.shifts), -1, count) @ self.shifts
        return moved.sum(dim=1).view(members, -1, rows, count)
