"""From a head's output to ranked moments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from mmvg_curri.models.heads.base import HeadOutput, map_output
from mmvg_curri.moments.nms import temporal_nms
from mmvg_curri.utils import compat

if TYPE_CHECKING:
    from mmvg_curri.models.grounder import Grounder


def decode(model: "Grounder", output: HeadOutput) -> tuple[Tensor, Tensor]:
    """(B, K, 2) or shared (K, 2) windows, cut to the video, and (B, K) scores, in float64."""
    windows, scores = model.head.decode(in_float64(output))
    return windows.clamp(0, 1), scores


def in_float64(output: HeadOutput) -> HeadOutput:
    """`output` as a head's `decode` takes it. Integers and masks keep their type."""

    def precise(value: Tensor) -> Tensor:
        wide = compat.to_float64(value.detach())
        return wide if value.is_floating_point() else value.to(wide.device)

    return map_output(output, precise)


def rank(
    model: "Grounder", output: HeadOutput, durations: Sequence[float], top_n: int
) -> list[list[list[float]]]:
    """Each row's `top_n` best [start, end, score] in seconds, given the videos' `durations`."""
    windows, scores = model.decode(output)
    picks = temporal_nms(windows, scores, model.head.nms_threshold, top_n)
    rows = torch.arange(len(picks), device=picks.device)[:, None]
    shares = windows.expand(len(picks), -1, -1)[rows, picks]
    seconds = shares * shares.new_tensor(durations)[:, None, None]
    moments = torch.cat([seconds, scores[rows, picks][..., None]], dim=2).tolist()
    counts = (picks >= 0).sum(dim=1).tolist()
    return [row[:count] for row, count in zip(moments, counts, strict=True)]
