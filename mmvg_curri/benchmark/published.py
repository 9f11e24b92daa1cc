"""The baseline: the same model and weights, computed as published."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmvg_curri.datasets.batch import video_rows
from mmvg_curri.models.grounder import Grounder, TrainingBatch
from mmvg_curri.models.heads.base import HeadOutput
from mmvg_curri.structures import Query


class PublishedGrounder(Grounder):
    """Full padded maps, a whole forward pass for each negative and for each query at test."""

    def __init__(self, head: dict, **options: Any) -> None:
        super().__init__(head={**head, "context_path": "plain"}, **options)
        self.chunk_size = None

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = "tensor") -> Any:
        """As `Grounder.forward`, sharing nothing between the queries of a video."""
        if mode != "predict":
            return super().forward(inputs, data_samples, mode)
        clips = self.standardize(inputs[video_rows(data_samples)])
        output = self._whole_pass(clips, data_samples)
        return self.rank(output, [query.duration for query in data_samples])

    def loss(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """The same terms as `Grounder.loss`."""
        pairs = batch.pairs
        terms = self.head.loss(self._whole_pass(pairs.clips, batch.queries), pairs.windows)
        losses = {name: values.mean() for name, values in terms.items()}
        for name, (clips, rows, _) in pairs.negatives.items():
            if len(rows):
                output = self._whole_pass(clips, [batch.queries[row] for row in rows])
                cost = self.head.negative_loss(output, self.negative_loss).mean()
                losses[f"loss_{name}"] = self.weights[name] * cost
        return losses

    def _whole_pass(self, clips: Tensor, queries: Sequence[Query]) -> HeadOutput:
        return self.score(self.head.encode_video(self.units(clips)), self.text_encoder(queries))


def score_in_a_loop(
    logits: Tensor, shares: np.ndarray, queries: Sequence[Query], threshold: float
) -> dict[str, float]:
    """Recall from (Q, K) logits of (K, 2) candidates, by sorting and NMS one query at a time.

    Each query's own work is vectorised and stops at five moments, so this is a strong baseline.
    """
    hits = {(rank, least): 0 for rank in (1, 5) for least in (0.3, 0.5, 0.7)}
    for row, query in zip(logits, queries, strict=True):
        remaining = shares[np.argsort(-torch.sigmoid(row.double()).cpu().numpy())] * query.duration
        kept: list[np.ndarray] = []
        while len(remaining) and len(kept) < 5:
            kept.append(remaining[0])
            remaining = remaining[_iou(remaining, remaining[0]) <= threshold + 1e-9]
        overlaps = _iou(np.array(kept), np.array(query.windows[0]))
        for rank, least in hits:
            hits[rank, least] += bool((overlaps[:rank] > least + 1e-9).any())
    return {f"R{rank}@{least}": 100 * count / len(queries) for (rank, least), count in hits.items()}


def _iou(windows: np.ndarray, window: np.ndarray) -> np.ndarray:
    overlap = np.minimum(windows[:, 1], window[1]) - np.maximum(windows[:, 0], window[0])
    hull = np.maximum(windows[:, 1], window[1]) - np.minimum(windows[:, 0], window[0])
    return np.maximum(overlap, 0) / hull
