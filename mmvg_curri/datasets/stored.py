"""A split as its files hold it, for models that prepare their own input."""

from collections.abc import Sequence

import numpy as np

from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.structures import Query


class StoredSplit:
    """A dataset's pairs, with each video's (T, D_i) streams neither normalised nor resampled."""

    def __init__(self, dataset: GroundingDataset) -> None:
        dataset.full_init()
        self.splits, self.queries = dataset.splits, dataset.queries
        self.video_ids = dataset.video_ids

    def prepare(self, streams: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The streams as they are."""
        return list(streams)

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> tuple[Query, list[np.ndarray]]:
        query = self.queries[index]
        return query, self.splits.streams(query.video_id)
