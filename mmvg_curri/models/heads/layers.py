"""Small pieces that heads share. Sequences are (B, T, C)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from mmvg_curri.utils.errors import UserError


class TemporalConv(nn.Module):
    """A convolution of kernel 3 along time."""

    def __init__(self, in_channels: int, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv1d(in_channels, channels, 3, stride, padding=1)

    def forward(self, sequence: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, T / stride, channels)."""
        return self.conv(sequence.transpose(1, 2)).transpose(1, 2)


def conv_block(in_channels: int, channels: int, stride: int = 1) -> nn.Sequential:
    """Convolution, layer norm and ReLU. Batch norm would mix true and negative videos."""
    convolution = TemporalConv(in_channels, channels, stride)
    return nn.Sequential(convolution, nn.LayerNorm(channels), nn.ReLU())


def attend(scores: Tensor, words: Tensor, mask: Tensor) -> Tensor:
    """(B, T, C) sums of (B, W, C) `words`, weighted by the softmax of (B, T, W) `scores`."""
    return scores.masked_fill(~mask[:, None], -torch.inf).softmax(dim=2) @ words


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers through `widths`, with a ReLU between each two."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def units_inside(windows: Tensor, count: int) -> Tensor:
    """(B, count) bool: the units whose centre lies in one of (B, G, 2) windows, in shares.

    The unit under a window's own centre always counts, so that a short one has some.
    """
    places = torch.arange(count, device=windows.device)
    edges = windows * count
    inside = (edges[..., :1] <= places + 0.5) & (places + 0.5 < edges[..., 1:])
    return (inside | (edges.mean(dim=2, keepdim=True).long().clamp(max=count - 1) == places)).any(1)


def masked_mean(values: Tensor, chosen: Tensor) -> Tensor:
    """(B,) means of (B, K) `values` where `chosen`, and 0 for a row with none."""
    return (values * chosen).sum(dim=1) / chosen.sum(dim=1).clamp(min=1)


def require_halvings(num_units: int, halvings: int) -> None:
    """Refuse a pyramid whose levels would not line up."""
    if halvings < 0 or num_units < 1 or num_units % 2**halvings:
        raise UserError(
            f"num_units={num_units} cannot be halved {halvings} times; lower num_levels"
        )
