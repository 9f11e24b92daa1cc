"""What the data loader hands to the model."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine.registry import FUNCTIONS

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
