"""Greedy temporal non-maximum suppression for a whole batch."""

import torch
from torch import Tensor

from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou


def temporal_nms(windows: Tensor, scores: Tensor, threshold: float, top_n: int) -> Tensor:
    """Pick the best windows, dropping each whose IoU with a better pick is above `threshold`.

    Args:
        windows: (B, K, 2), or (K, 2) where all rows share their candidates. Use float64, so
            that an IoU equal to the threshold is kept.
        scores: (B, K). Of equal scores the first wins.

    Returns:
        (B, top_n) indices into K, best first, and -1 once a row has nothing left.
    """
    rows = torch.arange(len(scores), device=scores.device)
    limit = threshold + TIE_MARGIN
    # Shared candidates need each pair compared once, which pays when picks outnumber them.
    clashes = None
    if windows.dim() == 2 and len(scores) * top_n > len(windows):
        clashes = temporal_iou(windows[:, None], windows) > limit
    windows = windows.expand(len(scores), -1, -1)
    remaining = scores.clone()
    picks = []
    for _ in range(top_n):
        score, best = remaining.max(dim=1)
        picks.append(best.masked_fill(score == -torch.inf, -1))
        if clashes is None:
            dropped = temporal_iou(windows[rows, best, None], windows) > limit
        else:
            dropped = clashes.index_select(0, best)
        remaining.masked_fill_(dropped, -torch.inf).scatter_(1, best[:, None], -torch.inf)
    return torch.stack(picks, dim=1)
