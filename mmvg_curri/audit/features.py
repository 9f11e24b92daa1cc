"""Videos as features: the medium that carries an edit out on clips."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from mmvg_curri.audit.edits import Edit
from mmvg_curri.datasets.clips import l2_normalize
from mmvg_curri.structures import Query


class Features:
    """The videos of `queries`, whose (T, D_i) streams `read` gives. A block is a clip."""

    def __init__(self, queries: Sequence[Query], read: Callable[[str], list[np.ndarray]]) -> None:
        self._durations = {query.video_id: query.duration for query in queries}
        self._read = lru_cache(4)(read)

    def blocks(self, video_id: str) -> int:
        """Its number of clips."""
        return len(self._read(video_id)[0])

    def render(self, edit: Edit) -> list[np.ndarray]:
        """The edited video's (T', D_i) streams, which a caller must not change."""
        streams, random = self._read(edit.video_id), np.random.default_rng(edit.noise_seed)
        parts = []
        for video_id, start, end in edit.pieces:
            source = video_id or edit.video_id
            rate = self.blocks(source) / self._durations[source]
            first, last = round(start * rate), round(end * rate)
            if video_id is None:
                parts.append([_noise(stream, last - first, random) for stream in streams])
            else:
                parts.append([stream[first:last] for stream in self._read(source)])
        return [np.concatenate(stream) for stream in zip(*parts, strict=True)] or streams


def _noise(clips: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    # As large as the real clips, so that a model that does not normalise meets the same test.
    size = np.linalg.norm(clips, axis=1).mean() or np.float32(1)
    return size * l2_normalize(random.standard_normal((count, clips.shape[1]), np.float32))
