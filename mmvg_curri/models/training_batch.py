"""A batch with its negatives drawn, which can be split into chunks that add up to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmvg_curri.debias.negatives import Negatives
from mmvg_curri.structures import Query


@dataclass(frozen=True)
class TrainingBatch:
    """B true pairs and their negatives.

    Attributes:
        clips: (B, T, D).
        windows: (B, G, 2) labels in shares of the video.
        size: The number of true pairs in the whole step, which their losses are divided by.
        counts: The same for each kind of negative.
    """

    clips: Tensor
    queries: Sequence[Query]
    windows: Tensor
    negatives: dict[str, Negatives]
    size: int
    counts: dict[str, int]

    def chunks(self, rows: int | None) -> list["TrainingBatch"]:
        """Parts of up to `rows` true pairs, each with its own negatives. None is one part."""
        step = rows or self.size
        return [self._part(start, start + step) for start in range(0, self.size, step)]

    def _part(self, start: int, end: int) -> "TrainingBatch":
        negatives = {}
        for name, (clips, rows, sources) in self.negatives.items():
            own = slice(*torch.searchsorted(rows, rows.new_tensor([start, end])).tolist())
            negatives[name] = Negatives(clips[own], rows[own] - start, sources[own])
        part = slice(start, end)
        pairs = self.clips[part], self.queries[part], self.windows[part]
        return TrainingBatch(*pairs, negatives, self.size, self.counts)
