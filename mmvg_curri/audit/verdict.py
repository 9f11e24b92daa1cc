"""Whether a system watches the video, in plain sentences that paired intervals decide."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mmvg_curri.audit.edits import SHIFTED, SHUFFLED
from mmvg_curri.audit.systems import Responses
from mmvg_curri.evaluation.intervals import bootstrap_means
from mmvg_curri.evaluation.protocols import Scoring
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.structures import Query, Ranked

METRIC = "R1@0.5"
# Below this, a bootstrap over videos gives intervals that are too narrow to trust.
FEWEST_VIDEOS = 20
# A loss is next to nothing if it is surely below the larger of these.
_NEGLIGIBLE_POINTS, _NEGLIGIBLE_SHARE = 2.0, 0.1
_OURS = Scoring()


@dataclass(frozen=True)
class _Comparison:
    """Another `score`, and the system's lead over it with its 95% interval, in points."""

    score: float
    lead: float
    low: float
    high: float

    def difference(self, sign: int = 1) -> str:
        low, high = sorted((sign * self.low, sign * self.high))
        # Adding 0.0 turns -0.0 into 0.0.
        return f"{sign * self.lead + 0.0:+.1f}, 95% interval {low + 0.0:+.1f} to {high + 0.0:+.1f}"


def verdict(
    system: Responses,
    blind: Sequence[Responses],
    splits: Mapping[str, Sequence[Query]],
    rules: Scoring = _OURS,
) -> dict[str, Any]:
    """A probed system's ``text``, whether it ``watches``, and the figures behind both.

    ``watches`` is True where it beats every blind baseline on its test splits pooled and falls
    when shuffled, False where shuffling costs it next to nothing, and otherwise None.
    """
    queries = [query for split in system.answers for query in splits[split]]
    videos = [query.video_id for query in queries]

    def score_of(queries: Sequence[Query], ranked: Sequence[Ranked]) -> np.ndarray:
        return query_scores(queries, ranked, clip=rules.clip, inclusive=rules.inclusive)[METRIC]

    def hits(other: Responses) -> np.ndarray:
        ranked = [moments for split in system.answers for moments in other.answers[split]]
        return score_of(queries, ranked)

    def hits_when(change: str) -> np.ndarray:
        by_split = [
            [score_of(*answers) for name, answers in copies.items() if name.startswith(change)]
            for copies in system.changed.values()
        ]
        return np.concatenate([np.mean(copies, axis=0) for copies in by_split])

    system_hits = hits(system)
    others = np.stack([hits_when(SHUFFLED), hits_when(SHIFTED), *map(hits, blind)], axis=1)
    leads = system_hits[:, None] - others
    bounds = np.percentile(bootstrap_means(leads, videos), [2.5, 97.5], axis=0)
    table = np.vstack([others.mean(axis=0), leads.mean(axis=0), bounds]).T.tolist()
    shuffled, shifted, *rest = (_Comparison(*row) for row in table)
    baselines = {other.name: row for other, row in zip(blind, rest, strict=True)}
    score = float(system_hits.mean())
    opening = f"Its {METRIC} is {score:.1f} on {' and '.join(system.answers)}"
    opening += " together." if len(system.answers) > 1 else "."
    if (count := len(set(videos))) < FEWEST_VIDEOS:
        watches = None
        sentences = [
            f"We cannot tell whether it watches the video: a verdict needs {FEWEST_VIDEOS} test "
            f"videos, and there are {count}.",
            opening,
        ]
    else:
        margin = max(_NEGLIGIBLE_POINTS, _NEGLIGIBLE_SHARE * score)
        beats, beats_text = _against_blind(baselines)
        falls, falls_text = _under_change(shuffled, margin, "the clips are shuffled")
        watches = False if falls is False else (beats and falls) or None
        headline = {
            True: "It watches the video.",
            False: "It does not watch the video.",
            None: "We cannot tell whether it watches the video.",
        }[watches]
        shift_text = _under_change(shifted, margin, "the video is shifted")[1]
        sentences = [headline, opening, beats_text, falls_text, shift_text]
    return {
        "text": " ".join(sentences),
        "watches": watches,
        "metric": METRIC,
        "score": score,
        "blind": {name: asdict(row) for name, row in baselines.items()},
        "shuffled": asdict(shuffled),
        "shifted": asdict(shifted),
    }


def _against_blind(baselines: Mapping[str, _Comparison]) -> tuple[bool | None, str]:
    def named(name: str, comma: str = "") -> str:
        row = baselines[name]
        return f'"{name}"{comma} scores {row.score:.1f} (difference {row.difference()}).'

    unbeaten = [name for name, row in baselines.items() if row.high <= 0]
    unsure = [name for name, row in baselines.items() if row.low <= 0]
    best = max(unbeaten or unsure or baselines, key=lambda name: baselines[name].score)
    if unbeaten:
        return False, f"It does not beat every blind baseline: {named(best)}"
    if unsure:
        return None, f"We cannot tell whether it beats every blind baseline: {named(best)}"
    return True, f"It beats every blind baseline: the best one, {named(best, ',')}"


def _under_change(row: _Comparison, margin: float, change: str) -> tuple[bool | None, str]:
    """Whether the score falls, holds (False) or may do either (None), and the sentence."""
    figures = f"it scores {row.score:.1f} ({row.difference(-1)})."
    if row.high < margin:
        return False, f"It holds when {change}, losing next to nothing: {figures}"
    if row.low > 0:
        return True, f"It falls when {change}: {figures}"
    return None, f"We cannot tell whether it falls or holds when {change}: {figures}"
