"""Applying moves and drawing negatives, at the weights of one epoch."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mmvg_curri.debias.negatives import Negatives

Named = Iterable[tuple[str, nn.Module]]


@dataclass(frozen=True)
class DebiasedBatch:
    """A batch after its moves, with its negatives.

    Attributes:
        clips: (B, T, D).
        windows: The labels in shares of the video, in the shape that they came in.
        lengths: (B,) as they came, or None for a batch without padding.
        negatives: Those of each kind that has joined, by name.
        weights: The curriculum's weight of each part, by name.
    """

    clips: Tensor
    windows: Tensor
    lengths: Tensor | None
    negatives: dict[str, Negatives]
    weights: Mapping[str, float]


def draw_batch(
    clips: Tensor,
    windows: Tensor,
    video_ids: Tensor,
    lengths: Tensor | None,
    *,
    moves: Named,
    negatives: Named,
    weights: Mapping[str, float],
    allowed: Callable[[], Tensor | None],
) -> DebiasedBatch:
    """Move the true moments, then draw negatives from the result. The inputs stay unchanged.

    Args:
        weights: The share of rows that a move changes. What has weight 0 is not computed.
        allowed: Gives the (B, B) videos (columns) that may be each row's negative, or None.
    """

    def padding(rows: Tensor | slice) -> dict[str, Tensor]:
        # A part that is never given padded batches need not know the argument.
        return {} if lengths is None else {"lengths": lengths[rows]}

    for name, move in moves:
        if weights[name] >= 1:
            clips, windows = move(clips, windows, **padding(slice(None)))
        elif weights[name] > 0:
            rows = (torch.rand(len(clips)) < weights[name]).nonzero()[:, 0]
            clips, windows = clips.clone(), windows.clone()
            clips[rows], windows[rows] = move(clips[rows], windows[rows], **padding(rows))
    joined = {name: kind for name, kind in negatives if weights[name] > 0}
    donors = allowed() if joined else None
    drawn = {
        name: kind(clips, video_ids, donors, **padding(slice(None)))
        for name, kind in joined.items()
    }
    return DebiasedBatch(clips, windows, lengths, drawn, dict(weights))
