"""Sharing a test split between processes without changing its batches."""

from collections.abc import Iterator

from mmengine.dataset import DefaultSampler
from mmengine.registry import DATA_SAMPLERS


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
