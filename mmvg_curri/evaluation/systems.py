"""The systems that an audit compares, as their answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmvg_curri.evaluation import absence
from mmvg_curri.evaluation.baselines import BlindBaselines
from mmvg_curri.evaluation.probes import ABSENT, UNCHANGED, Answers
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.structures import Query, Ranked


@dataclass
class Example:
    """One query with a system's answer, and a checkpoint's (K, 3) [start, end, score] shares."""

    title: str
    query: Query
    moments: Ranked
    iou: float
    score_map: np.ndarray | None = None


@dataclass
class System:
    """One system's answers by split.

    Attributes:
        kind: "model" if it was probed, else "predictions" or "blind".
        changed: By split and probe, its answers on the videos that the probe changed.
        probes: By split and probe, figures for the report that are no scores of `changed`.
        prior: A checkpoint's own prior ``weight``, and its ``answers`` by weight and split.
        most_answers: Set for a checkpoint, which gives only so many.
    """

    name: str
    kind: str
    answers: dict[str, list[Ranked]]
    probes: dict[str, dict[str, Any]] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    changed: dict[str, dict[str, Answers]] = field(default_factory=dict)
    prior: dict[str, Any] = field(default_factory=dict)
    most_answers: int | None = None


def blind_systems(
    train: Sequence[Query], tests: Mapping[str, Sequence[Query]], top_n: int = 5
) -> list[System]:
    """Every blind baseline's answers."""
    return [
        System(name, "blind", {split: answer(queries) for split, queries in tests.items()})
        for name, answer in BlindBaselines(train, top_n).by_name.items()
    ]


def probed_system(
    name: str, answers: Mapping[str, Mapping[str, Answers]], tests: Sequence[str]
) -> System:
    """A system from its answers, by split and probe, to all of `probes.audit_copies`."""
    ranked = (row for split in answers.values() for _, rows in split.values() for row in rows)
    scored = all(len(moments[0]) > 2 for moments in ranked if len(moments))
    threshold = None
    if scored and ABSENT in (val := answers.get("val", {})):
        threshold = absence.threshold_between(val[UNCHANGED][1], val[ABSENT][1])
    system = System(name, "model", {})
    for split in tests:
        changed = system.changed[split] = dict(answers[split])
        queries, system.answers[split] = changed.pop(UNCHANGED)
        _, false = changed.pop(ABSENT, ([], []))
        system.probes[split] = {}
        if scored and false:
            system.probes[split][ABSENT] = absence.figures(system.answers[split], false, threshold)
    system.examples = extreme_examples(split, queries, system.answers[split])
    return system


def extreme_examples(
    split: str, queries: Sequence[Query], ranked: Sequence[Ranked]
) -> list[Example]:
    """The two best and the two worst answered queries, each from another video."""
    iou = query_scores(queries, ranked)["mIoU"] / 100
    order = [index for index in np.argsort(-iou, kind="stable") if queries[index].shares]
    examples: list[Example] = []
    for title, indices in (("best", order), ("worst", order[::-1])):
        used = {example.query.video_id for example in examples}
        first_of_video = {queries[i].video_id: i for i in reversed(indices)}
        fresh = [i for i in indices if first_of_video[queries[i].video_id] == i]
        for i in [i for i in fresh if queries[i].video_id not in used][:2]:
            examples.append(Example(f"{title} on {split}", queries[i], ranked[i], float(iou[i])))
    return examples
