"""Choosing the answer from a distribution over moments."""

import math

import torch
from torch import Tensor, nn

from mmvg_curri.debias.losses import MASKED
from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou
from mmvg_curri.utils.errors import UserError

# The table of all pairs grows with the square. This is every span of 128 units.
MAX_CANDIDATES = 128 * 129 // 2
_THRESHOLDS = (0.5, 0.7)
_TIE_BREAK = 1e-4
_BLOCK_ROWS = 256


class ExpectedRecallDecoder(nn.Module):
    """Scores each window by its chance to be a hit, if the scores say where the label is.

    The chance is the mean of those of an IoU above 0.5 and above 0.7. An unsure model then
    hedges with longer windows, which is not debiasing: judge it by length-balanced recall.

    Args:
        sharpness: The scores are raised to this power and normalised. 1 takes them as they are,
            and infinity answers the likeliest window. None leaves the choice to val.

    Attributes:
        chosen: What val chose among `choices`. Until then, the answer is the likeliest window.
    """

    choices = (math.inf, 5.0, 3.0, 2.0, 1.5, 1.0)

    def __init__(self, sharpness: float | None = None) -> None:
        super().__init__()
        if sharpness is not None and not (isinstance(sharpness, int | float) and sharpness > 0):
            raise UserError(f"sharpness must be a number above 0, or None; got {sharpness!r:.60}")
        self.sharpness = sharpness
        self.chosen: float | None = None
        self._last: tuple[Tensor, Tensor] | None = None

    def forward(self, windows: Tensor, scores: Tensor) -> Tensor:
        """New (B, K) scores for (B, K, 2) or shared (K, 2) `windows` with (B, K) `scores` >= 0."""
        if scores.dim() != 2 or windows.shape not in ((*scores.shape, 2), (scores.shape[1], 2)):
            raise UserError(
                "the decoder takes windows (K, 2) or (B, K, 2), and then scores (B, K); got "
                f"{tuple(windows.shape)} and {tuple(scores.shape)}"
            )
        if scores.shape[1] > MAX_CANDIDATES:
            raise UserError(
                f"the decoder takes up to {MAX_CANDIDATES} candidates, got {scores.shape[1]}; "
                "use fewer units, or no decoder"
            )
        if self.power == math.inf:
            return scores
        # One value below 0 may be a mask.
        if len(below := scores[(scores < 0) & (scores > MASKED)]) and below.min() < below.max():
            raise UserError(
                "the decoder takes probabilities, but got scores below 0, like logits or "
                "log-probabilities; apply the softmax, sigmoid or exp first"
            )
        if windows.dim() == 2:
            return self.rescored(scores, self._shared_hits(windows))
        rows = zip(scores[:, None], windows, strict=True)
        return torch.cat([self.rescored(row, hit_table(own)) for row, own in rows])

    @property
    def power(self) -> float:
        """The sharpness that is in force."""
        return self.sharpness or self.chosen or math.inf

    def rescored(self, scores: Tensor, hits: Tensor) -> Tensor:
        """The work of `forward` at a finite power, given the `hit_table` of the windows."""
        logits = scores.clamp(min=torch.finfo(scores.dtype).tiny).log() * self.power
        chances = logits.softmax(dim=1)
        # A sure model makes all windows near its peak sure hits, and then the peak should win.
        return (chances.float() @ hits).to(chances).lerp(chances, _TIE_BREAK)

    def _shared_hits(self, windows: Tensor) -> Tensor:
        last = self._last
        if last is None or last[0].device != windows.device or not last[0].equal(windows):
            last = self._last = windows.clone(), hit_table(windows)
        return last[1]


def hit_table(windows: Tensor) -> Tensor:
    """(K, K): the share of the thresholds at which one of (K, 2) windows hits another."""
    hits = windows.new_zeros(len(windows), len(windows), dtype=torch.float32)
    for rows, block in zip(hits.split(_BLOCK_ROWS), windows.split(_BLOCK_ROWS), strict=True):
        iou = temporal_iou(block[:, None], windows)
        for threshold in _THRESHOLDS:
            rows.add_(iou > threshold + TIE_MARGIN, alpha=1 / len(_THRESHOLDS))
    return hits
