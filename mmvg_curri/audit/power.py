"""Whether a probe could have shown anything on the data at hand.

A system that knows the labels is put through it. Where even that loses little, a model's holding
up says nothing about the model.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmvg_curri.audit.edits import labelled_blocks
from mmvg_curri.structures import Query, Ranked


def oracle_answers(
    queries: Sequence[Query], blocks: Mapping[str, int]
) -> tuple[list[Ranked], list[Ranked]]:
    """The answers, unchanged and shuffled, of a system that knows which blocks show the moment.

    Args:
        blocks: Each video's number of blocks, by default one a second.
    """
    random = np.random.default_rng(0)
    answers: Any = [], []
    for query in queries:
        count = blocks.get(query.video_id) or max(round(query.duration), 1)
        shown = labelled_blocks(query, count)
        for ranked, order in zip(answers, (shown, random.permutation(shown)), strict=True):
            ranked.append([np.array(best_run(order - 0.5)) * query.duration / count])
    return answers


def best_run(gains: np.ndarray) -> tuple[int, int]:
    """The [start, end) of the run of (T,) `gains` with the largest sum."""
    sums = np.concatenate([[0], np.cumsum(gains)])
    end = int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax()) + 1
    return int(sums[:end].argmin()), end
