"""Prediction files: JSON Lines as in Moment-DETR."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmvg_curri.datasets.annotations import check_format_version
from mmvg_curri.datasets.records import field, finite_number, identifier
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import json_rows, read_text, write_text

FORMAT_VERSION = 1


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


def read_predictions(path: str | Path, queries: Sequence[Query]) -> list[Ranked]:
    """The answers to `queries`, in their order. Each needs exactly one row."""
    wanted = {str(query.qid): query for query in queries}
    found: dict[str, Ranked] = {}
    for where, row in json_rows(path, read_text(Path(path))):
        qid = str(identifier(field(row, where, "qid"), where, "qid"))
        check_format_version(row, FORMAT_VERSION, where)
        if qid in found:
            raise UserError(f"{where}: a second prediction for query {qid!r}")
        if qid not in wanted:
            raise UserError(f"{where}: query {qid!r} is not in the annotations")
        video_id = wanted[qid].video_id
        if str(row.get("vid", video_id)).strip() != video_id:
            raise UserError(f"{where}: query {qid!r} is about {video_id!r}, not {row['vid']!r:.60}")
        windows = field(row, where, "pred_relevant_windows")
        found[qid] = _checked_moments(windows, f"{where}, query {qid!r}")
    missing = [qid for qid in wanted if qid not in found]
    if missing:
        raise UserError(
            f"{path}: no prediction for query {missing[0]!r} "
            f"({len(missing)} of {len(wanted)} are missing)"
        )
    return [found[qid] for qid in wanted]


def split_of(path: str | Path, splits: Mapping[str, Sequence[Query]]) -> str:
    """The name of the split that a prediction file's first row belongs to."""
    first = next(json_rows(path, read_text(Path(path))), None)
    if first is None:
        raise UserError(f"{path}: holds no predictions")
    where, row = first
    qid = str(identifier(field(row, where, "qid"), where, "qid"))
    for name, queries in splits.items():
        if any(
            str(q.qid) == qid and str(row.get("vid", q.video_id)) == q.video_id for q in queries
        ):
            return name
    raise UserError(f"{where}: query {qid!r} is in none of the splits {', '.join(splits)}")


def _checked_moments(moments: Any, where: str) -> Ranked:
    if not isinstance(moments, list) or not all(
        isinstance(moment, list) and len(moment) in (2, 3) for moment in moments
    ):
        raise UserError(f"{where}: expected a list of [start, end, score], got {moments!r:.60}")
    return [[finite_number(value, where, "a value") for value in moment] for moment in moments]
