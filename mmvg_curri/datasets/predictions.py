"""Prediction files: JSON Lines as in Moment-DETR, TimeChat's layout, and a table."""

import csv
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmvg_curri.datasets.annotations import look_like_shares
from mmvg_curri.datasets.readers import AnnotationFile, Fields
from mmvg_curri.datasets.records import check_format_version, finite_number, identifier
from mmvg_curri.structures import Query, Ranked, tokenize
from mmvg_curri.structures.video_ids import same_video
from mmvg_curri.utils.errors import UserError, warn
from mmvg_curri.utils.files import spreadsheet_text, whole_file, write_text

FORMAT_VERSION = 1
MARK = "pred_relevant_windows"
TABLE_HEADER = "qid video sentence rank start end score present format_version".split()


def prediction_row(query: Query, moments: Ranked) -> dict[str, Any]:
    """One line of a prediction file."""
    return {
        "qid": query.qid,
        "vid": query.video_id,
        "query": query.sentence,
        "pred_relevant_windows": [list(moment) for moment in moments],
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


def read_predictions(path: str | Path, queries: Sequence[Query]) -> list[Ranked]:
    """The answers to `queries`, in their order. Each needs exactly one row."""
    wanted = {_id(query.qid): query for query in queries}
    if len(wanted) < len(queries):
        raise UserError(f"{path}: the labels have ids that differ only in a final .0; rename them")
    found: dict[str, Ranked] = {}
    reworded = []
    for row in _rows(Path(path)):
        where, qid = row.where, _id(identifier(row["qid"], row.where, "qid"))
        check_format_version(row, FORMAT_VERSION, where)
        if qid in found:
            raise UserError(f"{where}: a second prediction for query {qid!r}")
        if qid not in wanted:
            raise UserError(f"{where}: query {qid!r} is not in the annotations")
        if not _is_about(row, wanted[qid]):
            video_id = wanted[qid].video_id
            raise UserError(f"{where}: query {qid!r} is about {video_id!r}, not {row['vid']!r:.60}")
        said = _letters(row.get("query"))
        if said and said != _letters(wanted[qid].sentence):
            reworded.append((row, wanted[qid]))
        found[qid] = _checked_moments(row["pred_relevant_windows"], f"{where}, query {qid!r}")
    missing = [qid for qid in wanted if qid not in found]
    if missing:
        raise UserError(
            f"{path}: no prediction for query {missing[0]!r} "
            f"({len(missing)} of {len(wanted)} are missing)"
        )
    _check_sentences(reworded, queries)
    ranked = [found[qid] for qid in wanted]
    for sign in signs_of_misreading(queries, ranked):
        warn(f"{path}: {sign}")
    return ranked


def split_of(path: str | Path, splits: Mapping[str, Sequence[Query]]) -> str:
    """The name of the split that a prediction file's first row belongs to."""
    row = next(_rows(Path(path)), None)
    if row is None:
        raise UserError(f"{path}: holds no predictions")
    qid = _id(identifier(row["qid"], row.where, "qid"))
    for name, queries in splits.items():
        if any(_id(query.qid) == qid and _is_about(row, query) for query in queries):
            return name
    raise UserError(f"{row.where}: query {qid!r} is in none of the splits {', '.join(splits)}")


def signs_of_misreading(queries: Sequence[Query], ranked: Sequence[Ranked]) -> Iterator[str]:
    """What suggests that answers are not [start, end] in seconds, best first."""
    tops = [(q, moments[0]) for q, moments in zip(queries, ranked, strict=True) if len(moments)]
    if look_like_shares([moment[1] for moments in ranked for moment in moments], queries):
        yield "every answer ends by 1, so they look like shares of the video; give seconds"
    if count := sum(top[1] < top[0] for _, top in tops):
        yield (
            f"{count} of {len(tops)} best answers are reversed: they end before they start, and "
            "count as misses; give [start, end]"
        )
    if (count := sum(top[0] >= query.duration for query, top in tops)) > len(tops) / 2:
        yield (
            f"{count} of {len(tops)} best answers start after their video ends, so they look "
            "like frames or milliseconds; give seconds"
        )
    scored = [row for row in ranked if len(row) > 1 and len(row[0]) == len(row[-1]) == 3]
    if (count := sum(moments[0][2] < moments[-1][2] for moments in scored)) > len(scored) / 2:
        yield (
            f"in {count} of {len(scored)} rows the last answer scores above the first, so the "
            "order looks reversed; recall takes the first as the best"
        )


def _id(qid: object) -> str:
    """A data frame may have written the id 7 into a table as 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(qid))


def _rows(path: Path) -> Iterator[Fields]:
    file = AnnotationFile(path)
    if "timestamp" in file.first_entry:  # TimeChat's layout.
        for qid, row in file.entries("query"):
            yield Fields(row | {"qid": qid, "pred_relevant_windows": row["timestamp"]}, row.where)
    elif file.is_json and (not file.values or file.first_row.keys() & {"qid", MARK}):
        yield from file.rows()
    else:
        raise UserError(
            f"{path}: {'valid JSON, but ' if file.is_json else ''}in no layout of predictions "
            f"that we know: JSON Lines with qid and {MARK}, as Moment-DETR writes, or "
            "{id: {timestamp: [[start, end], ...]}}, as TimeChat does"
        )


def _is_about(row: Fields, query: Query) -> bool:
    video = row.get("vid")
    return video is None or same_video(str(identifier(video, row.where, "vid")), query.video_id)


def _letters(sentence: Any) -> str:
    return "".join(tokenize(sentence)) if isinstance(sentence, str) else ""


def _check_sentences(reworded: Sequence[tuple[Fields, Query]], queries: Sequence[Query]) -> None:
    """Ids that count a video's rows point at other labels once the rows are sorted anew."""
    if not reworded:
        return
    sentences = {(query.video_id, _letters(query.sentence)) for query in queries}
    mixed = [(row, q) for row, q in reworded if (q.video_id, _letters(row["query"])) in sentences]
    row, query = (mixed or reworded)[0]
    finding = (
        f"{row.where}: query {query.qid!r} is {row['query']!r:.80} here, but the sentence in the "
        f"labels is {query.sentence!r:.80}"
    )
    if mixed:
        raise UserError(f"{finding}; the labels' rows seem to be in another order than they were")
    warn(f"{finding} ({len(reworded)} of {len(queries)} differ); check that they belong together")


def _checked_moments(moments: Any, where: str) -> Ranked:
    if not isinstance(moments, list) or not all(
        isinstance(moment, list) and len(moment) in (2, 3) for moment in moments
    ):
        raise UserError(f"{where}: expected a list of [start, end, score], got {moments!r:.60}")
    return [[finite_number(value, where, "a value") for value in moment] for moment in moments]
