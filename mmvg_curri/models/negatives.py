"""Negative videos: batch transforms whose output should match no query.

Each takes (B, T, D) `clips` and (B,) integer `video_ids`. Clips stay on their device. Donors
are drawn on the device of `video_ids`, so ids on the CPU spare a GPU from waiting.
"""

from typing import NamedTuple

import torch
from mmengine.registry import MODELS, TRANSFORMS
from torch import Tensor, nn

from mmvg_curri.errors import UserError


class Negatives(NamedTuple):
    """M negative videos."""

    clips: Tensor
    """(M, T, D)."""
    rows: Tensor
    """(M,) ascending: the row of the batch whose query each is paired with."""
    sources: Tensor
    """(M, T): the row that each clip was taken from."""


class NegativeAugmentation(nn.Module):
    """Makes `num_negatives` negatives a row."""

    def __init__(self, num_negatives: int = 1) -> None:
        super().__init__()
        if num_negatives < 1:
            raise UserError(f"num_negatives must be at least 1, got {num_negatives}")
        self.num_negatives = num_negatives

    def draw_donors(
        self, video_ids: Tensor, allowed: Tensor | None, draws: int
    ) -> tuple[Tensor, Tensor]:
        """(M,) rows that have a donor of another video, and (M, draws) such donors."""
        donors = video_ids[:, None] != video_ids
        if allowed is not None:
            donors &= allowed
        rows = donors.any(dim=1).nonzero()[:, 0].repeat_interleave(self.num_negatives)
        return rows, torch.multinomial(donors[rows].float(), draws, replacement=True)


def take_clips(clips: Tensor, rows: Tensor, times: Tensor) -> Tensor:
    """`clips[rows, times]` for indices that broadcast to (M, T), as one copy of whole clips."""
    flat = (rows * clips.shape[1] + times).to(clips.device, non_blocking=True)
    return clips.flatten(0, 1).index_select(0, flat.flatten()).view(*flat.shape, clips.shape[2])


@TRANSFORMS.register_module()
@MODELS.register_module()
class CrossVideoClipNA(NegativeAugmentation):
    """Clip k is clip k of another video in the batch, drawn anew for each k."""

    def forward(self, clips: Tensor, video_ids: Tensor, allowed: Tensor | None = None) -> Negatives:
        """`allowed` (B, B) may further limit which rows (columns) give to each row."""
        times = torch.arange(clips.shape[1], device=video_ids.device)
        rows, sources = self.draw_donors(video_ids, allowed, len(times))
        return Negatives(take_clips(clips, sources, times), rows, sources)


@TRANSFORMS.register_module()
@MODELS.register_module()
class CrossVideoNA(NegativeAugmentation):
    """Another video of the batch, whole."""

    def forward(self, clips: Tensor, video_ids: Tensor, allowed: Tensor | None = None) -> Negatives:
        """`allowed` (B, B) may further limit which rows (columns) give to each row."""
        times = torch.arange(clips.shape[1], device=video_ids.device)
        rows, donors = self.draw_donors(video_ids, allowed, 1)
        return Negatives(take_clips(clips, donors, times), rows, donors.expand(-1, len(times)))


@TRANSFORMS.register_module()
@MODELS.register_module()
class SelfShuffleNA(NegativeAugmentation):
    """The row's own video with its clips shuffled and each value zeroed at `mask_ratio`."""

    def __init__(self, num_negatives: int = 1, mask_ratio: float = 0.55) -> None:
        super().__init__(num_negatives)
        if not 0 <= mask_ratio <= 1:
            raise UserError(f"mask_ratio must lie between 0 and 1, got {mask_ratio}")
        self.mask_ratio = mask_ratio

    def forward(self, clips: Tensor, video_ids: Tensor, allowed: Tensor | None = None) -> Negatives:
        """It needs no other video, so `allowed` has no effect."""
        rows = torch.arange(len(clips), device=video_ids.device)
        rows = rows.repeat_interleave(self.num_negatives)
        order = torch.rand(len(rows), clips.shape[1], device=rows.device).argsort(dim=1)
        shuffled = take_clips(clips, rows[:, None], order)
        return Negatives(shuffled * self._kept(shuffled), rows, rows[:, None].expand_as(order))

    def _kept(self, clips: Tensor) -> Tensor:
        # Drawing is the main cost on a CPU, so each 64-bit draw decides four values.
        draws = clips.new_empty((clips.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        uniform = draws.view(torch.int16)[: clips.numel()].view_as(clips).float()
        return uniform.ge_(self.mask_ratio * 2**16 - 2**15)
