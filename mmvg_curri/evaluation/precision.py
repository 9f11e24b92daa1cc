"""Average precision over a query's windows, as QVHighlights defines it."""

from collections.abc import Sequence

import numpy as np

from mmvg_curri.evaluation.protocols import MAP_WINDOWS, Scoring
from mmvg_curri.moments.iou import TIE_MARGIN, temporal_iou
from mmvg_curri.structures import Query, Ranked

_THRESHOLDS = np.arange(50, 100, 5) / 100


def precision_scores(
    queries: Sequence[Query], ranked: Sequence[Ranked], rules: Scoring
) -> dict[str, np.ndarray]:
    """(Q,) values in percent of ``mAP``, over IoU 0.5 to 0.95, ``mAP@0.5`` and ``mAP@0.75``."""
    pairs = zip(queries, ranked, strict=True)
    table = 100 * np.array([_average_precision(query, moments, rules) for query, moments in pairs])
    return {"mAP": table.mean(axis=1), "mAP@0.5": table[:, 0], "mAP@0.75": table[:, 5]}


def _average_precision(query: Query, moments: Ranked, rules: Scoring) -> np.ndarray:
    """One value a threshold. Each label can be hit once, by the first window that reaches it."""
    moments = list(moments[:MAP_WINDOWS])
    if all(len(moment) > 2 for moment in moments):
        moments.sort(key=lambda moment: -moment[2])
    predicted = np.array([moment[:2] for moment in moments], dtype=float).reshape(-1, 1, 2)
    labelled = np.array(query.windows, dtype=float)
    if rules.clip:
        predicted, labelled = predicted.clip(0, query.duration), labelled.clip(0, query.duration)
    least = _THRESHOLDS + (-TIE_MARGIN if rules.inclusive else TIE_MARGIN)
    rows = np.arange(len(least))
    free = np.ones((len(least), len(labelled)), dtype=bool)
    hits = np.zeros((len(least), len(moments)), dtype=bool)
    for rank, iou in enumerate(temporal_iou(predicted, labelled)):
        if iou.max() > least[0]:
            open_iou = iou * free
            hits[:, rank] = open_iou.max(axis=1) > least
            free[rows, open_iou.argmax(axis=1)] &= ~hits[:, rank]
    precision = hits.cumsum(axis=1) / np.arange(1, len(moments) + 1)
    best_later = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return (best_later * hits).sum(axis=1) / len(labelled)
