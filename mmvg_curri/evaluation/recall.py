"""Recall, discounted recall and mean IoU."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou
from mmvg_curri.structures import Query, Ranked

RANKS = (1, 5)
THRESHOLDS = (0.3, 0.5, 0.7)
OPTIONS = ("ranks", "thresholds", "clip", "inclusive")


def query_scores(
    queries: Sequence[Query],
    ranked: Sequence[Ranked],
    ranks: Sequence[int] = RANKS,
    thresholds: Sequence[float] = THRESHOLDS,
    clip: bool = True,
    inclusive: bool = False,
) -> dict[str, np.ndarray]:
    """Each metric's (Q,) values in percent, under keys such as ``R1@0.5`` and ``dR5@0.7``.

    Args:
        ranked: Each query's moments in seconds, best first.
        clip: Cut labels and predictions to the video first.
        inclusive: Count an IoU equal to the threshold as a hit.
    """
    top = max(ranks)
    answered = np.array([len(moments) for moments in ranked])[:, None] > np.arange(top)
    predicted = np.zeros((len(queries), top, 2))
    for side in (0, 1):
        predicted[answered, side] = [moment[side] for moments in ranked for moment in moments[:top]]
    # One row a labelled window, so that a query with many of them pads no other.
    counts = np.array([len(query.windows) for query in queries])
    labelled = np.array([window for query in queries for window in query.windows])[:, None]
    predicted = predicted.repeat(counts, axis=0)
    durations = np.array([query.duration for query in queries]).repeat(counts)[:, None, None]
    if clip:
        predicted, labelled = predicted.clip(0, durations), labelled.clip(0, durations)
    iou = temporal_iou(predicted, labelled)
    discount = (1 - np.abs(predicted - labelled) / durations).clip(min=0).prod(axis=-1)

    def best(values: np.ndarray, rank: int) -> np.ndarray:
        return 100.0 * np.maximum.reduceat(values[:, :rank].max(axis=1), counts.cumsum() - counts)

    margin = -TIE_MARGIN if inclusive else TIE_MARGIN
    scores = {
        f"{name}{rank}@{threshold}": best((iou > threshold + margin) * worth, rank)
        for name, worth in (("R", 1.0), ("dR", discount))
        for rank in ranks
        for threshold in thresholds
    }
    return {**scores, "mIoU": best(iou, 1)}


def within_reach(scores: Mapping[str, Any], most_answers: int | None) -> dict[str, Any]:
    """`scores` without the ranks that a system with so few answers could never fill."""
    ranks = {name: re.match(r"d?R(\d+)@", name) for name in scores}
    beyond = {n for n, rank in ranks.items() if rank and int(rank[1]) > (most_answers or math.inf)}
    return {name: value for name, value in scores.items() if name not in beyond}


def mean_scores(scores: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Average `query_scores` over the queries."""
    return {name: float(values.mean()) for name, values in scores.items()}


def score_table(splits: Mapping[str, Mapping[str, float]]) -> str:
    """Metrics by split as text, with the gap from iid to ood where both are given."""
    columns = dict(splits)
    if "iid" in splits and "ood" in splits:
        iid, ood = splits["iid"], splits["ood"]
        columns["gap"] = {name: iid[name] - ood[name] for name in iid if name in ood}
    names = dict.fromkeys(name for row in sorted(columns.values(), key=len)[::-1] for name in row)
    width = max(10, *(len(name) + 1 for name in names))
    lines = ["metric".ljust(width) + "".join(f"{split:>9}" for split in columns)]
    for name in names:
        cells = (f"{row[name]:9.2f}" if name in row else "-".rjust(9) for row in columns.values())
        lines.append(name.ljust(width) + "".join(cells))
    return "\n".join(lines)
