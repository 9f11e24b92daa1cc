"""Batches: what the data loader hands to the model, and how processes share them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import torch
from mmengine.dataset import DefaultSampler
from mmengine.dist import all_gather_object
from mmengine.registry import DATA_SAMPLERS, FUNCTIONS

from mmvg_curri.structures import Query


@FUNCTIONS.register_module()
def collate_queries(samples: Sequence[tuple[Query, np.ndarray]] | dict[str, Any]) -> dict[str, Any]:
    """Batch (query, (T, D) clips) pairs, holding each video once.

    Returns:
        ``inputs``, the (V, T, D) clips, and ``data_samples``, the B queries. Videos stand
        in order of first appearance.
    """
    if isinstance(samples, dict):  # The dataset has packed it.
        return samples
    videos = {query.video_id: clips for query, clips in samples}
    return {
        "inputs": torch.from_numpy(np.stack(list(videos.values()))),
        "data_samples": [query for query, _ in samples],
    }


def video_rows(queries: Sequence[Query]) -> torch.Tensor:
    """(B,) the row of each query's video in a batch's clips."""
    rows: dict[str, int] = {}
    return torch.tensor([rows.setdefault(query.video_id, len(rows)) for query in queries])


def padded_shares(queries: Sequence[Query]) -> torch.Tensor:
    """(B, G, 2) labelled windows as shares of the video. Short rows repeat their first window."""
    shares = [query.shares for query in queries]
    most = max(map(len, shares))
    return torch.tensor([row + row[:1] * (most - len(row)) for row in shares])


def in_batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Lists of up to `size` items, taken as they are needed."""
    items = iter(items)
    return iter(lambda: list(islice(items, size)), [])


@DATA_SAMPLERS.register_module()
class WholeBatchSampler:
    """Deals the batches of a single process out to the ranks in turn.

    A score's last digits depend on the batch that it was computed in, so dealing out single
    queries would not give exactly one process's predictions. The first batches are repeated
    until every rank has as many.
    """

    def __init__(self, sampler: DefaultSampler, batch_size: int) -> None:
        size = len(sampler.dataset)
        batches = [
            range(start, min(start + batch_size, size)) for start in range(0, size, batch_size)
        ]
        padded = len(batches) + -len(batches) % sampler.world_size
        turns = range(sampler.rank, padded, sampler.world_size)
        self._batches = [batches[turn % len(batches)] for turn in turns]

    def __iter__(self) -> Iterator[list[int]]:
        return map(list, self._batches)

    def __len__(self) -> int:
        return len(self._batches)


def from_all_ranks(batches: list[list[Any]], qid: Callable[[Any], object] | None = None) -> list:
    """All processes' results in the order of one process, where they took its batches in turn.

    Args:
        batches: This process's results, a list for each batch.
        qid: Gives a result's query id, by which batches repeated as padding are dropped.
    """
    ranks = all_gather_object(batches)
    results = [row for turn in zip_longest(*ranks, fillvalue=()) for batch in turn for row in batch]
    if qid is None or len(ranks) == 1:
        return results
    firsts: dict[object, Any] = {}
    return [row for row in results if firsts.setdefault(qid(row), row) is row]
