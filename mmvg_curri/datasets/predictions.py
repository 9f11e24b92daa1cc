"""Prediction files: writing ours, and reading any system's as the answers to queries."""

import csv
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmvg_curri.datasets.annotations import queries_of
from mmvg_curri.datasets.logs import FORMAT_VERSION, MARK, Row, plain_id, read_rows
from mmvg_curri.datasets.matching import agrees, letters, match, same_labels
from mmvg_curri.datasets.records import Record, finite_number, positive_number
from mmvg_curri.datasets.spellings import check_unit, parse_windows
from mmvg_curri.datasets.suspicions import signs_of_misreading
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.structures.query import UNKNOWN_DURATION
from mmvg_curri.structures.video_ids import video_key
from mmvg_curri.utils.errors import UserError, warn
from mmvg_curri.utils.files import spreadsheet_text, whole_file, write_text

TABLE_HEADER = "qid video sentence rank start end score present format_version".split()


def prediction_row(query: Query, moments: Ranked) -> dict[str, Any]:
    """One line of a prediction file."""
    return {
        "qid": query.qid,
        "vid": query.video_id,
        "query": query.sentence,
        MARK: [list(moment) for moment in moments],
        "format_version": FORMAT_VERSION,
    }


def write_predictions(path: str | Path, queries: Sequence[Query], ranked: Sequence[Ranked]) -> None:
    """Write one row a query."""
    rows = (prediction_row(*pair) for pair in zip(queries, ranked, strict=True))
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def write_prediction_table(
    path: str | Path, queries: Sequence[Query], ranked: Sequence[Ranked], present: Sequence[Any]
) -> None:
    """Write a CSV with one row a moment, in which users' text stays text."""
    with whole_file(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(TABLE_HEADER)
        for query, moments, there in zip(queries, ranked, present, strict=True):
            texts = [spreadsheet_text(t) for t in (query.qid, query.video_id, query.sentence)]
            for rank, (start, end, score) in enumerate(moments, 1):
                figures = round(start, 3), round(end, 3), f"{score:.6g}"
                writer.writerow([*texts, rank, *figures, there, FORMAT_VERSION])


@dataclass(frozen=True)
class Clock:
    """What a system's numbers count: one of `spellings.UNITS`, with `fps` for frames."""

    unit: str = "seconds"
    fps: float | None = None

    def __post_init__(self) -> None:
        check_unit(self.unit, self.fps)

    def moments(self, answer: Any, duration: float, where: str) -> Ranked:
        """Text, None or a list of [start, end] with or without scores, as moments in seconds."""
        try:
            if (text := text_of(answer)) is not None:
                return [list(pair) for pair in parse_windows(text, duration, self.unit, self.fps)]
            scale = 1.0 if self.unit == "seconds" else None
            scale = scale or parse_windows("0 to 1", duration, self.unit, self.fps)[0][1]
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        moments = [] if answer is None else answer
        if not isinstance(moments, list) or not all(
            moment is None or (isinstance(moment, list) and len(moment) in (0, 2, 3))
            for moment in moments
        ):
            raise UserError(f"{where}: expected a list of [start, end, score], got {moments!r:.60}")
        checked = [
            # A null window keeps its rank, as an empty one.
            [finite_number(value, where, "a value") for value in moment]
            if moment and None not in moment[:2]
            else None
            for moment in moments
        ]
        rows = [row or [0.0, 0.0] for row in checked] if any(checked) else []
        return [[start * scale, end * scale, *score] for start, end, *score in rows]


def text_of(answer: Any) -> str | None:
    """An answer's text, if it is text. lmms-eval keeps it in a list."""
    while isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    return answer if isinstance(answer, str) else None


@dataclass(frozen=True)
class AnswerFile:
    """The `queries` that a file answers, each with its `ranked` moments and its text, if any."""

    queries: list[Query]
    ranked: list[Ranked]
    texts: list[str | None]
    rows: list[Row]


def read_answers(
    path: str | Path,
    queries: Sequence[Query] | None,
    clock: Clock = Clock(),  # noqa: B008
    *,
    partial: bool = False,
    durations: Sequence[str | Path] = (),
) -> AnswerFile:
    """A file's answers, in the order of `queries`.

    Args:
        queries: None takes those of a log that carries its labels, with `durations` as in
            `read_annotations`.
        partial: Leave out the queries that have no row, instead of refusing the file.
    """
    rows = read_rows(path)
    if queries is None:
        queries, found = _own_queries(Path(path), rows, durations), dict(enumerate(rows))
    else:
        found = match(rows, queries)
    missing = [query.qid for place, query in enumerate(queries) if place not in found]
    if missing and not (partial and found):
        raise UserError(
            f"{path}: no prediction for query {str(missing[0])!r} ({len(missing)} of "
            f"{len(queries)} are missing)" + "; score's --partial scores the rest" * bool(found)
        )
    rows, asked = [found[at] for at in sorted(found)], [queries[at] for at in sorted(found)]
    if asked[0].duration == UNKNOWN_DURATION and all(row.duration is not None for row in rows):
        lengths = (positive_number(row.duration, row.where, "the duration") for row in rows)
        asked = [replace(q, duration=seconds) for q, seconds in zip(asked, lengths, strict=True)]
    pairs = list(zip(rows, asked, strict=True))
    if other := [row for row, query in pairs if not same_labels(row, query)]:
        warn(
            f"{other[0].where}: carries other labels than the annotations, which are the ones "
            f"that count ({len(other)} of {len(rows)} differ); check that they belong together"
        )
    ranked = [
        clock.moments(r.answer, q.duration, f"{r.where}, query {str(q.qid)!r}") for r, q in pairs
    ]
    if endless := sum(any(math.isinf(moment[1]) for moment in moments) for moments in ranked):
        warn(f"{path}: {endless} answers reach to their video's end, and miss without --durations")
        ranked = [[moment for moment in moments if moment[1] < math.inf] for moments in ranked]
    texts = [text_of(row.answer) for row in rows]
    signs = list(signs_of_misreading(asked, ranked))
    framed = sum(bool(re.search(r"\bframes? ?\d", text or "", re.I)) for text in texts)
    if framed > len(texts) / 2 and clock.unit == "seconds":
        signs.append(f"{framed} answers name frames, but are read as seconds; give --unit frames")
    for sign in signs:
        warn(f"{path}: {sign}")
    return AnswerFile(asked, ranked, texts, rows)


def read_predictions(path: str | Path, queries: Sequence[Query]) -> list[Ranked]:
    """The answers to `queries`, in their order. Each needs exactly one row."""
    return read_answers(path, queries).ranked


def _own_queries(path: Path, rows: Sequence[Row], durations: Sequence[str | Path]) -> list[Query]:
    if unlabelled := [row.where for row in rows if row.labels is None or row.video is None]:
        raise UserError(f"{unlabelled[0]}: carries no labels; name the annotations after the file")
    # NumPro's results do not keep the sentence.
    records = (
        Record(row.where, row.video, row.sentence or row.qid, row.labels, row.duration, row.qid)
        for row in rows
    )
    return queries_of(path, records, durations, need_durations=False, allow_none=True)


def split_of(path: str | Path, splits: Mapping[str, Sequence[Query]]) -> str:
    """The name of the split that most of a prediction file's rows belong to."""
    if not (rows := read_rows(path)):
        raise UserError(f"{path}: holds no predictions")

    def fit(queries: Sequence[Query]) -> tuple[int, int, bool]:
        by_id = {plain_id(query.qid): query for query in queries}
        asked = {(video_key(query.video_id), letters(query.sentence)) for query in queries}
        known = [row for row in rows if row.qid in by_id]
        agreeing = sum(agrees(row, by_id[row.qid or ""]) for row in known)
        worded = sum((video_key(row.video or ""), letters(row.sentence)) in asked for row in rows)
        return max(agreeing, worded), len(known), len(rows) == len(queries)

    fits = {name: fit(queries) for name, queries in splits.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if not any(fits[best[0]][:2]):
        first = rows[0].qid or rows[0].sentence
        raise UserError(
            f"{rows[0].where}: query {first!r:.80} is in none of the splits {', '.join(splits)}"
        )
    if len(best) > 1 and len({tuple(splits[name]) for name in best}) > 1:
        raise UserError(
            f"{path}: its ids fit the splits {' and '.join(best)} alike; name it as SPLIT=FILE, or "
            "add vid and query to its rows"
        )
    return best[-1]
