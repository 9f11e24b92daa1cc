"""What the audit puts to a system, and the responses that it gets back."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mmvg_curri.audit import edits
from mmvg_curri.audit.edits import ABSENT, UNCHANGED, Case, Media
from mmvg_curri.datasets.predictions import read_predictions, split_of
from mmvg_curri.evaluation import absence
from mmvg_curri.evaluation.baselines import BlindBaselines
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils.errors import UserError

# Queries, with labels that followed their video's edit, and a system's answer to each.
Answers = tuple[list[Query], list[Ranked]]


@dataclass(frozen=True)
class Trial:
    """What every system is asked.

    Attributes:
        splits: The queries of every split with labels.
        test_names: The splits that systems are scored on.
        media: Gives a split's videos.
        shifts: The seconds of the shifted probes, if the user chose them.
        top_n: How many of a query's windows are scored.
    """

    splits: Mapping[str, list[Query]]
    test_names: Sequence[str]
    media: Callable[[str], Media]
    shifts: Sequence[float] = ()
    top_n: int = 5

    def __post_init__(self) -> None:
        if not all(seconds > 0 for seconds in self.shifts):
            raise UserError(f"shifts are seconds above 0, got {list(self.shifts)}")

    @property
    def tests(self) -> dict[str, list[Query]]:
        """The queries of each test split."""
        return {name: self.splits[name] for name in self.test_names}

    @property
    def probed_names(self) -> list[str]:
        """The splits that a running system answers: val, if there is one, and the tests."""
        if "train" in self.test_names:
            raise UserError("the data has no val or test split to probe a model on")
        return list(dict.fromkeys(["val"] * ("val" in self.splits) + [*self.test_names]))

    def copies(self) -> Iterator[tuple[str, str, Iterator[Case]]]:
        """Each split's and probe's name with its cases. Val serves only the absent threshold."""
        shifts = self.shifts or edits.default_shifts(sum(self.tests.values(), []))
        for name in self.probed_names:
            queries, media = self.splits[name], self.media(name)
            yield name, UNCHANGED, edits.unchanged(queries)
            if name in self.test_names:
                yield name, edits.SHUFFLED, edits.shuffled(queries, media)
                for seconds in dict.fromkeys(shifts):
                    yield name, edits.shift_name(seconds), edits.shifted(queries, media, seconds)
            yield name, ABSENT, edits.absent(queries)


@dataclass
class Example:
    """One query with a system's answer, and a checkpoint's (K, 3) [start, end, score] shares."""

    title: str
    query: Query
    moments: Ranked
    iou: float
    score_map: np.ndarray | None = None


@dataclass
class Responses:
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


class System(Protocol):
    """Anything that answers a trial. One that `runs` does so now, and the others have done so."""

    runs: bool

    @property
    def paths(self) -> Sequence[str | Path]:
        """The files that it reads, which no output may replace."""

    def respond(self, name: str, trial: Trial) -> Responses:
        """Its answers, to the probes too if it can."""


@dataclass(frozen=True)
class PredictionFiles:
    """A system's answers on the unchanged videos, in one file for each split."""

    paths: Sequence[str | Path]
    runs = False

    def respond(self, name: str, trial: Trial) -> Responses:
        """Read them."""
        if not self.paths:
            raise UserError(f"{name}: the list of prediction files is empty")
        system, tests = Responses(name, "predictions", {}), trial.tests
        for path in self.paths:
            split = split_of(path, tests)
            if split in system.answers:
                raise UserError(
                    f"{path}: a second file for {split}; repeat --predictions for each system"
                )
            system.answers[split] = read_predictions(path, tests[split])
        system.examples = extreme_examples(split, tests[split], system.answers[split])
        return system


def probe(
    name: str, trial: Trial, answer: Callable[[Iterable[Case], str, str], Answers]
) -> Responses:
    """The responses of a system that will `answer` the cases of a named split and probe."""
    answers: dict[str, dict[str, Answers]] = defaultdict(dict)
    for split, kind, cases in trial.copies():
        answers[split][kind] = answer(cases, split, kind)
    return probed_system(name, answers, trial.test_names)


def blind_systems(
    train: Sequence[Query], tests: Mapping[str, Sequence[Query]], top_n: int = 5
) -> list[Responses]:
    """Every blind baseline's answers."""
    return [
        Responses(name, "blind", {split: answer(queries) for split, queries in tests.items()})
        for name, answer in BlindBaselines(train, top_n).by_name.items()
    ]


def probed_system(
    name: str, answers: Mapping[str, Mapping[str, Answers]], tests: Sequence[str]
) -> Responses:
    """A system from its answers, by split and probe, to all of `Trial.copies`."""
    ranked = (row for split in answers.values() for _, rows in split.values() for row in rows)
    scored = all(len(moments[0]) > 2 for moments in ranked if len(moments))
    threshold = None
    if scored and ABSENT in (val := answers.get("val", {})):
        threshold = absence.threshold_between(val[UNCHANGED][1], val[ABSENT][1])
    system = Responses(name, "model", {})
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
