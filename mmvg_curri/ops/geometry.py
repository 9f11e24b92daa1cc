"""Which cells of each layer matter, and the tiles that cover them. All follows from the mask."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class LayerCells(NamedTuple):
    """One layer's output on its full padded map of side S, or the padded input of the stack.

    Attributes:
        live_count: (S, S) live cells in each cell's window. A cell is live if it has any.
        active: (S, S) cells that are live and that some candidate's output depends on.
    """

    live_count: Tensor
    active: Tensor


def trace_cells(mask: Tensor, kernel_size: int, num_layers: int) -> list[LayerCells]:
    """Follow an (N, N) mask through the stack: the input first, then each layer's output."""
    reach = kernel_size - 1
    counts = [F.pad(mask.long(), [num_layers * reach // 2] * 4)]
    needed = [mask]
    for _ in range(num_layers):
        counts.append(_window_sums(counts[-1] > 0, kernel_size))
        needed.insert(0, _window_sums(F.pad(needed[0], [reach] * 4), kernel_size) > 0)
    return [LayerCells(c, (c > 0) & n) for c, n in zip(counts, needed, strict=True)]


def cover(cells: Tensor, size: int) -> Tensor:
    """(T, 2) top left corners of few disjoint square tiles that cover the (S, S) true cells.

    Tiles lie in horizontal strips, and slide freely within their strip.
    """

    def strips_from(first_top: int) -> list[tuple[int, int]]:
        corners = []
        for top in range(first_top, len(cells), size):
            covered = 0
            for left in cells[max(top, 0) : top + size].any(0).nonzero()[:, 0].tolist():
                if left >= covered:
                    corners.append((top, left))
                    covered = left + size
        return corners

    return torch.tensor(min((strips_from(-shift) for shift in range(size)), key=len))


def packed_rows(cells: Tensor, corners: Tensor, size: int) -> Tensor:
    """(size, size, T) place of each cell of T squares among the K true cells of an (S, S) map.

    Any other cell, on the map or off it, gets the spare row K.
    """
    spare = int(cells.sum())
    rows = torch.full(cells.shape, spare).masked_scatter(cells, torch.arange(spare))
    rows = F.pad(rows, [size] * 4, value=spare)
    steps = torch.arange(size) + size
    return rows[corners[:, 0] + steps[:, None, None], corners[:, 1] + steps[:, None]]


def _window_sums(cells: Tensor, size: int) -> Tensor:
    return cells.unfold(0, size, 1).sum(-1).unfold(1, size, 1).sum(-1)
