"""Finding the query that each row of answers belongs to."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mmvg_curri.datasets.logs import Row, plain_id
from mmvg_curri.structures import Query, tokenize
from mmvg_curri.structures.video_ids import video_key
from mmvg_curri.utils.errors import UserError, warn

# Logs keep labels in half precision, or rounded to a tenth of a second.
_SAME_SECONDS, _SAME_SHARE = 0.06, 1e-3


def match(rows: Sequence[Row], queries: Sequence[Query]) -> dict[int, Row]:
    """By a query's place, its row: by id where the ids agree, else by video and sentence.

    Every row must find a query of its own. Queries may be left without a row.
    """
    places = {plain_id(query.qid): place for place, query in enumerate(queries)}
    if len(places) < len(queries):
        raise UserError("the labels have ids that differ only in a final .0; rename them")
    ids_agree = all(row.qid in places and agrees(row, queries[places[row.qid]]) for row in rows)
    if ids_agree or not all(row.video and row.sentence for row in rows):
        return _by_id(rows, queries, places)
    try:
        return _by_sentence(rows, queries)
    except UserError:
        if all(row.qid in places and _is_about(row, queries[places[row.qid]]) for row in rows):
            return _by_id(rows, queries, places)  # Its sentences were reworded.
        raise


def letters(sentence: str | None) -> str:
    """A sentence without its letter case, spaces and punctuation."""
    return "".join(tokenize(sentence or ""))


def agrees(row: Row, query: Query) -> bool:
    """Whether the row's video and sentence, where it names them, are the query's."""
    same_words = row.sentence in (None, query.sentence) or letters(row.sentence) in (
        "",
        letters(query.sentence),
    )
    return same_words and _is_about(row, query)


def same_labels(row: Row, query: Query) -> bool:
    """Whether the row carries the query's labels, or none."""
    if row.labels is None:
        return True
    same_count = len(row.labels) == len(query.windows)
    return same_count and np.allclose(row.labels, query.windows, _SAME_SHARE, _SAME_SECONDS)


def _is_about(row: Row, query: Query) -> bool:
    return row.video in (None, query.video_id) or video_key(row.video) == video_key(query.video_id)


def _by_id(rows: Sequence[Row], queries: Sequence[Query], places: dict[str, int]) -> dict[int, Row]:
    found: dict[int, Row] = {}
    for row in rows:
        if row.qid is None:
            raise UserError(f"{row.where}: the field 'qid' is missing; give it, or video and query")
        if (place := places.get(row.qid)) is None:
            raise UserError(f"{row.where}: query {row.qid!r} is not in the annotations")
        if place in found:
            raise UserError(f"{row.where}: a second prediction for query {row.qid!r}")
        if not _is_about(row, query := queries[place]):
            raise UserError(
                f"{row.where}: query {row.qid!r} is about {query.video_id!r}, not {row.video!r:.60}"
            )
        found[place] = row
    reworded = [(row, queries[at]) for at, row in found.items() if not agrees(row, queries[at])]
    if reworded:
        _report_rewording(reworded, queries)
    return found


def _report_rewording(reworded: Sequence[tuple[Row, Query]], queries: Sequence[Query]) -> None:
    """Ids that count a video's rows point at other labels once the rows are sorted anew."""
    sentences = {(query.video_id, letters(query.sentence)) for query in queries}
    mixed = [(row, q) for row, q in reworded if (q.video_id, letters(row.sentence)) in sentences]
    row, query = (mixed or reworded)[0]
    finding = (
        f"{row.where}: query {query.qid!r} is {row.sentence!r:.80} here, but the sentence in the "
        f"labels is {query.sentence!r:.80}"
    )
    if mixed:
        raise UserError(f"{finding}; the labels' rows seem to be in another order than they were")
    warn(f"{finding} ({len(reworded)} of {len(queries)} differ); check that they belong together")


def _by_sentence(rows: Sequence[Row], queries: Sequence[Query]) -> dict[int, Row]:
    twins: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, query in enumerate(queries):
        twins[video_key(query.video_id), letters(query.sentence)].append(place)
    candidates = [twins[video_key(row.video or ""), letters(row.sentence)] for row in rows]
    found: dict[int, Row] = {}
    for row, places in zip(rows, candidates, strict=True):
        what = f"{row.sentence!r:.80} of video {row.video!r:.60}"
        if not places:
            raise UserError(f"{row.where}: {what} is not in the annotations")
        if not (free := [place for place in places if place not in found]):
            raise UserError(f"{row.where}: a second prediction for {what}")
        # Spellings that differ only in a final stop tell twins apart, where the row keeps them.
        found[max(free, key=lambda at: _likeness(row, queries[at]))] = row
    for row, places in zip(rows, candidates, strict=True):
        for place in places if row.keyed else []:
            if same_labels(row, queries[place]):
                found.setdefault(place, row)
    return found


def _likeness(row: Row, query: Query) -> tuple[bool, bool]:
    return same_labels(row, query), row.keyed and (row.sentence or "").strip() == query.sentence
