"""95% intervals: over videos by bootstrap, and over seeds by Student's t."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

RESAMPLES = 2000
_DRAWS_AT_ONCE = 2**16


def bootstrap_means(values: np.ndarray, video_ids: Sequence[str], seed: int = 0) -> np.ndarray:
    """(RESAMPLES, M) means of (Q, M) per-query `values`, with whole videos drawn again.

    A video's queries are alike, so drawing queries would give too narrow an interval. The same
    seed and videos give the same draws, which pairs two models.
    """
    _, owner, sizes = np.unique(video_ids, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, owner, values)
    random, count = np.random.default_rng(seed), len(sizes)
    means = np.empty((RESAMPLES, values.shape[1]))
    for block in np.array_split(means, min(1 + RESAMPLES * count // _DRAWS_AT_ONCE, RESAMPLES)):
        drawn = random.integers(count, size=(len(block), count))
        cells = (drawn + count * np.arange(len(block))[:, None]).ravel()
        times = np.bincount(cells, minlength=cells.size).reshape(-1, count).astype(float)
        block[:] = times @ sums / (times @ sizes)[:, None]
    return means


def t_half_width(values: Sequence[float]) -> float | None:
    """Half the width of the interval for the mean of `values`. One value has none."""
    if len(values) < 2:
        return None
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
