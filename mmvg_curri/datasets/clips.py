"""From a video's stored clips to the fixed number that a model takes."""

from collections.abc import Sequence

import numpy as np

_SPARE_CLIPS = 2


def l2_normalize(clips: np.ndarray) -> np.ndarray:
    """Scale each row of (T, D) to length 1. A row of zeros stays zero."""
    lengths = np.sqrt(np.einsum("td,td->t", clips, clips, dtype=np.float64))
    return clips / np.maximum(lengths, 1e-12).astype(np.float32)[:, None]


def align_streams(streams: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Bring (T_i, D_i) streams to the shortest one's length.

    One that is a clip or two longer is cut, as in Moment-DETR. One at another rate is averaged.
    """
    count = min(map(len, streams))
    most = min(count + _SPARE_CLIPS, 2 * count - 1)
    return [rows[:count] if len(rows) <= most else resample(rows, count) for rows in streams]


def join_streams(streams: Sequence[np.ndarray]) -> np.ndarray:
    """Align (T_i, D_i) streams, L2-normalise each, and join them."""
    return np.concatenate([l2_normalize(stream) for stream in align_streams(streams)], axis=1)


def bin_edges(count: int, num_bins: int) -> np.ndarray:
    """(num_bins + 1,) the clip at which each bin starts, and `count`. Halves round to even."""
    return np.round(np.arange(num_bins + 1) * count / num_bins).astype(np.int64)


def resample(clips: np.ndarray, num_bins: int) -> np.ndarray:
    """Average (T, D) clips into (num_bins, D). An empty bin repeats the clip at its edge."""
    count, edges = len(clips), bin_edges(len(clips), num_bins)
    if count <= num_bins:
        return clips[np.minimum(edges[:-1], count - 1)]
    return np.add.reduceat(clips, edges[:-1]) / np.diff(edges).astype(clips.dtype)[:, None]
