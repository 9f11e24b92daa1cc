"""A batch's clips as stored, for a GPU to normalise and resample in the loader's place."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import get_worker_info

from mmvg_curri.datasets.clips import bin_edges
from mmvg_curri.datasets.source import DataSource

# A buffer is this much larger than the batch that it was made for, so that the next fits too.
SPARE_ROOM = 1.25


@dataclass(frozen=True)
class PackedClips:
    """The clips of V videos, one video after another.

    Attributes:
        streams: One (sum of `counts`, D_i) tensor a stream, in float32 or as stored in float16.
        counts: Each video's number of clips.
    """

    streams: list[Tensor]
    counts: list[int]
    num_clips: int

    def pin_memory(self) -> "PackedClips":
        """A data loader calls this."""
        return replace(self, streams=[stream.pin_memory() for stream in self.streams])

    def unpack(self, device: torch.device) -> Tensor:
        """(V, num_clips, D) on `device`, as `GroundingDataset.prepare` gives them."""
        rows, sizes, first = [], [], 0
        for count in self.counts:
            edges = bin_edges(count, self.num_clips)
            averaged = count > self.num_clips
            rows.append(first + (np.arange(count) if averaged else edges[:-1].clip(max=count - 1)))
            sizes.append(np.diff(edges) if averaged else np.ones(self.num_clips, np.int64))
            first += count
        places = np.concatenate(rows), np.concatenate([[0], *sizes])[:-1].cumsum()
        index, starts = (torch.from_numpy(array).to(device) for array in places)
        units = []
        for stream in self.streams:
            clips = stream.to(device, non_blocking=True).float()
            lengths = torch.linalg.vector_norm(clips, dim=1, keepdim=True, dtype=torch.float64)
            units.append(F.embedding_bag(index, clips / lengths.clamp(min=1e-12).float(), starts))
        return torch.cat(units, dim=1).unflatten(0, (len(self.counts), self.num_clips))


class Packer:
    """Reads videos that have been checked before, each straight into its place in a batch.

    Fresh shared memory costs several times the read, so a data worker fills its buffers in turn.

    Args:
        buffers: How many of a worker's batches can be under way: its prefetch_factor, and one.
    """

    def __init__(self, source: DataSource, num_clips: int, buffers: int) -> None:
        self.source, self.num_clips = source, num_clips
        empty = torch.empty(0, dtype=torch.uint8)
        self._buffers = deque([empty] * buffers * len(source.features))

    def __call__(self, video_ids: Sequence[str]) -> PackedClips:
        """One batch, which a worker overwrites `buffers` batches later."""
        videos = [self._streams(video_id) for video_id in video_ids]
        counts = [len(streams[0]) for streams in videos]
        packed = []
        for entries in zip(*videos, strict=True):
            dtype = torch.half if all(rows.dtype == np.float16 for rows in entries) else torch.float
            size = sum(counts) * entries[0].shape[1] * dtype.itemsize
            packed.append(self._memory(size).view(dtype).view(sum(counts), -1))
            for entry, place in zip(entries, packed[-1].split(counts), strict=True):
                if isinstance(entry, np.ndarray):
                    place.numpy()[:] = entry
                else:
                    entry.read_direct(place.numpy())
        return PackedClips(packed, counts, self.num_clips)

    def _streams(self, video_id: str) -> Sequence[Any]:
        streams = [store.open(video_id) for store in self.source.stores]
        return streams if len(set(map(len, streams))) == 1 else self.source.streams(video_id)

    def _memory(self, size: int) -> Tensor:
        if get_worker_info() is None:
            return torch.empty(size, dtype=torch.uint8)
        buffer = self._buffers.popleft()
        if len(buffer) < size:
            buffer = torch.empty(int(SPARE_ROOM * size), dtype=torch.uint8).share_memory_()
        self._buffers.append(buffer)
        return buffer[:size]
