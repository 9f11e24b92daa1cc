"""Greedy temporal non-maximum suppression for a whole batch."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou

_MAX_TABLED = 3000  # A table of this many candidates takes 72 MB.


def temporal_nms(windows: Tensor, scores: Tensor, threshold: float | None, top_n: int) -> Tensor:
    """Pick the best windows, dropping each whose IoU with a better pick is above `threshold`.

    An empty window is never picked. A `threshold` of None drops no other.

    Args:
        windows: (B, K, 2), or (K, 2) where all rows share their candidates. Use float64, so
            that an IoU equal to the threshold is kept.
        scores: (B, K). Of equal scores the first wins.

    Returns:
        (B, top_n) indices into K, best first, and -1 once a row has nothing left.
    """
    threshold = 1.0 if threshold is None else threshold
    table = None
    if windows.dim() == 2 and len(windows) <= _MAX_TABLED:
        table = _ceiling_table(windows.double().cpu().numpy().tobytes(), threshold, scores.device)
    remaining = scores.minimum(_ceiling(windows[..., 1] <= windows[..., 0]))
    rows = torch.arange(len(scores), device=scores.device)
    windows = windows.expand(len(scores), -1, -1)
    picks = []
    for _ in range(top_n):
        best = _argmax(remaining)
        picks.append(best.masked_fill(remaining[rows, best] == -torch.inf, -1))
        if table is None:
            iou = temporal_iou(windows[rows, best, None], windows)
            ceiling = _ceiling(iou > threshold + TIE_MARGIN)
        else:
            ceiling = table.index_select(0, best)
        remaining.clamp_(max=ceiling).scatter_(1, best[:, None], -torch.inf)
    return torch.stack(picks, dim=1)


def _ceiling(dropped: Tensor) -> Tensor:
    """What to cap scores at: on a CPU a minimum is several times faster than a masked fill."""
    return torch.where(dropped, -torch.inf, torch.inf)


@lru_cache(maxsize=2)
def _ceiling_table(packed: bytes, threshold: float, device: torch.device) -> Tensor:
    windows = torch.from_numpy(np.frombuffer(packed).reshape(-1, 2).copy()).to(device)
    return _ceiling(temporal_iou(windows[:, None], windows) > threshold + TIE_MARGIN).double()


def _argmax(scores: Tensor) -> Tensor:
    # NumPy's is vectorised, and torch's on a CPU is not.
    if scores.device.type == "cpu":
        return torch.from_numpy(scores.detach().numpy().argmax(axis=1))
    return scores.argmax(dim=1)
