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
        self._counts: dict[str, int] = {}

    def blocks(self, video_id: str) -> int:
        """Its number of clips."""
        if video_id not in self._counts:
            self._counts[video_id] = len(self._read(video_id)[0])
        return self._counts[video_id]

    def render(self, edit: Edit) -> list[np.ndarray]:
        """The edited video's (T', D_i) streams, which a caller must not change."""
        streams, random = self._read(edit.video_id), np.random.default_rng(edit.noise_seed)
        step, parts = self._durations[edit.video_id] / len(streams[0]), []
        for video_id, start, end in edit.pieces:
            count = round((end - start) / step)
            if video_id is None:
                parts.append([_noise(stream, count, random) for stream in streams])
            elif video_id == edit.video_id:
                first = round(start / step)
                parts.append([stream[first : first + count] for stream in streams])
            else:
                shares = (start + (np.arange(count) + 0.5) * step) / self._durations[video_id] % 1
                clips = (shares * self.blocks(video_id)).astype(int)
                parts.append([stream[clips] for stream in self._read(video_id)])
        return [np.concatenate(stream) for stream in zip(*parts, strict=True)] or streams


def _noise(clips: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    # As large as the real clips, so that a model that does not normalise meets the same test.
    size = np.linalg.norm(clips, axis=1).mean() or np.float32(1)
    return size * l2_normalize(random.standard_normal((count, clips.shape[1]), np.float32))
