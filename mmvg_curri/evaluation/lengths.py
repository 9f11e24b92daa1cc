"""Recall by the moment's length. Longer answers raise plain recall, but not its balanced form."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmvg_curri.evaluation.recall import mean_scores, query_scores
from mmvg_curri.structures import Query, Ranked

GROUPS = ("short", "middle", "long")
SHOWN_BY_GROUP = "R1@0.5"
# Equal lengths differ by rounding, and must not fall on both sides of a cut.
_MARGIN = 1e-9


def length_groups(queries: Sequence[Query], cuts: Sequence[float]) -> np.ndarray:
    """(Q, 3) bool: whether each query is short, middle or long, given two `cuts` in shares."""
    group = np.searchsorted(np.array(cuts) + _MARGIN, [query.length for query in queries])
    return group[:, None] == np.arange(len(GROUPS))


def balanced_scores(
    scores: Mapping[str, np.ndarray], groups: np.ndarray, average: Any = None
) -> dict[str, Any]:
    """For each R1 in `query_scores`, its ``bR1``: the mean over the groups that have queries.

    R1@0.5 is also given for each such group, as ``R1@0.5-short`` and so on.

    Args:
        average: From (Q, M) values to their (..., M) means. By default the plain mean.
    """
    names = [name for name in scores if re.match(r"R1@", name)]
    filled = groups.any(axis=0)
    groups = groups[:, filled]
    table = np.hstack([groups, *(scores[name][:, None] * groups for name in names)])
    means = table.mean(axis=0) if average is None else average(table)
    sizes, *sums = np.split(means, len(names) + 1, axis=-1)
    # A bootstrap draw may miss a small group.
    sizes = np.where(sizes > 0, sizes, np.nan)
    recalls = {name: total / sizes for name, total in zip(names, sums, strict=True)}
    found = {f"b{name}": np.nanmean(recall, axis=-1) for name, recall in recalls.items()}
    if SHOWN_BY_GROUP in recalls:
        for index, group in enumerate(np.array(GROUPS)[filled]):
            found[f"{SHOWN_BY_GROUP}-{group}"] = recalls[SHOWN_BY_GROUP][..., index]
    return found


def split_scores(
    queries: Sequence[Query], ranked: Sequence[Ranked], cuts: Sequence[float] | None, **options: Any
) -> dict[str, float]:
    """A split's mean `query_scores`, and with `cuts` its `balanced_scores`."""
    scores = query_scores(queries, ranked, **options)
    by_length = balanced_scores(scores, length_groups(queries, cuts)) if cuts else {}
    return mean_scores(scores) | {name: float(value) for name, value in by_length.items()}


def metric_names(**options: Any) -> list[str]:
    """The keys that `split_scores` can give with these options."""
    queries = [Query("", "", "", ((0, end),), 3) for end in (1, 2, 3)]
    return list(split_scores(queries, [[]] * 3, (0.4, 0.7), **options))
