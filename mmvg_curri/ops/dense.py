"""The two paths that run `conv2d` on rectangular maps."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def plain_context(cells: Tensor, mask: Tensor, index: Tensor, convs: Sequence[nn.Conv2d]) -> Tensor:
    """The stack as published, on full padded maps.

    Args:
        cells: (B, K, C) features of the candidates.
        mask: (N, N) map of the candidates.
        index: (K,) their places in the flattened map.

    Returns:
        (B, K, C).
    """
    batch, _, channels = cells.shape
    maps = cells.new_zeros(batch, channels, mask.numel()).index_copy(2, index, cells.mT)
    maps = maps.unflatten(2, mask.shape)
    live = mask[None, None].float()
    for conv in convs:
        maps = F.relu(conv(maps))
        with torch.autocast("cuda" if cells.is_cuda else "cpu", enabled=False):
            window = live.new_ones(1, 1, *conv.kernel_size)
            count = F.conv2d(live, window, padding=conv.padding).round()
        live = (count > 0).float()
        maps = maps * reciprocal(count, maps.dtype)
    return maps.flatten(2).index_select(2, index).mT


def cropped_context(
    cells: Tensor, counts: Sequence[Tensor], index: Tensor, convs: Sequence[nn.Conv2d]
) -> Tensor:
    """The stack on channels-last maps that grow only until they must shrink again.

    Args:
        cells: (B, K, C) features of the candidates.
        counts: for each layer, the (S, S) live cells in each window, cut by `crop`.
        index: (K,) places of the candidates in the flattened (N, N) map.

    Returns:
        (B, K, C).
    """
    batch, _, channels = cells.shape
    size = len(counts[-1])
    maps = cells.new_zeros(batch, size * size, channels).index_copy_(1, index, cells)
    maps = maps.unflatten(1, (size, size)).permute(0, 3, 1, 2)
    for conv, count in zip(convs, counts, strict=True):
        padding = (len(count) - maps.shape[-1] + conv.kernel_size[0] - 1) // 2
        maps = F.conv2d(maps, conv.weight, conv.bias, padding=padding).relu_()
        maps = maps * reciprocal(count, maps.dtype)
    return maps.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, index)


def crop(count: Tensor, live_size: int) -> Tensor:
    """The centre of an (S, S) map, of side `live_size` at most."""
    margin = max(len(count) - live_size, 0) // 2
    return F.pad(count, [-margin] * 4)


def reciprocal(count: Tensor, dtype: torch.dtype) -> Tensor:
    """1 / count, and 0 where the count is 0."""
    return (count > 0) / count.clamp(min=1).to(dtype)
