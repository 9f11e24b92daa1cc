"""Readers for the annotation layouts of the field, and a writer for one of them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmvg_curri.datasets.records import checked_query, field, positive_number
from mmvg_curri.datasets.tables import decimal_marks, parse_seconds, read_table
from mmvg_curri.structures import Query
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import json_rows, numbered_lines, parse_json, read_text, write_text

FORMAT_VERSION = 1

TABLE_COLUMNS = {
    "video": ("video", "videoid", "vid", "videoname"),
    "start": ("start", "starttime", "begin"),
    "end": ("end", "endtime", "stop"),
    "sentence": ("sentence", "query", "caption", "description"),
    "duration": ("duration", "videoduration", "videolength"),
    "qid": ("qid", "queryid"),
}
_CHARADES_COLUMNS = {"id": ("id",), "length": ("length",)}
_ROW_START = re.compile(r'[\s\[]*\{[^{]*"vid"\s*:\s*[^{\s]')
_STA_LINE = re.compile(r"(\S+)\s+(\S+)\s+([^\s#]+)\s*##(.*)")

Placed = Iterator[tuple[str, Query]]


def read_annotations(path: str | Path, durations: Sequence[str | Path] = ()) -> list[Query]:
    """Read any supported layout, told by its content, in file order.

    Args:
        durations: Charades' CSVs of video lengths, for Charades-STA's text files. By default
            ``Charades_v1_*.csv`` beside the file or in ``../charades``.
    """
    path = Path(path)
    text = read_text(path)
    if path.suffix.lower() in (".jsonl", ".ndjson") or _ROW_START.match(text):
        placed = _read_json_lines(path, text)
    elif path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        placed = _read_by_video(path, text)
    elif path.suffix.lower() not in (".csv", ".tsv") and re.search(r"\d\s*##", text[:10_000]):
        placed = _read_charades_sta(path, text, durations)
    else:
        placed = _read_table(path, text)
    queries: dict[str, Query] = {}
    lengths: dict[str, float] = {}
    for where, query in placed:
        if queries.setdefault(str(query.qid), query) is not query:
            raise UserError(f"{where}: the query id {query.qid!r} is used twice")
        if lengths.setdefault(query.video_id, query.duration) != query.duration:
            raise UserError(
                f"{where}: video {query.video_id!r} lasts {query.duration} s here and "
                f"{lengths[query.video_id]} s above; the duration is the whole video's"
            )
    if not queries:
        raise UserError(f"{path}: holds no queries")
    return list(queries.values())


def annotation_row(query: Query) -> dict[str, Any]:
    """One line of Moment-DETR's JSON Lines, the layout that can hold every query."""
    return {
        "qid": query.qid,
        "vid": query.video_id,
        "query": query.sentence,
        "duration": query.duration,
        "relevant_windows": query.windows,
        "format_version": FORMAT_VERSION,
    }


def write_annotations(path: str | Path, queries: Iterable[Query]) -> None:
    """Write one `annotation_row` a query."""
    write_text(path, "".join(json.dumps(annotation_row(query)) + "\n" for query in queries))


def check_format_version(row: dict, supported: int, where: str) -> None:
    """Refuse what a later release wrote. Other tools' files carry no version."""
    if row.get("format_version", 1) not in range(1, supported + 1):
        raise UserError(
            f"{where}: format version {row['format_version']!r:.20} is not known to this "
            f"release, which reads up to {supported}; upgrade mmvg_curri"
        )


def _next_qid(seen: Counter[str], video_id: str) -> str:
    seen[video_id] += 1
    return f"{video_id}#{seen[video_id] - 1}"


def _read_by_video(path: Path, text: str) -> Placed:
    """Charades-CD, ActivityNet and TACoS: one JSON object keyed by video."""
    videos = parse_json(text, str(path))
    if not isinstance(videos, dict):
        raise UserError(f"{path}: expected an object keyed by video id, got {videos!r:.60}")
    for video_id, record in videos.items():
        where = f"{path}, video {video_id!r}"
        sentences, windows = field(record, where, "sentences"), field(record, where, "timestamps")
        if not isinstance(sentences, list) or not isinstance(windows, list):
            raise UserError(f"{where}: 'sentences' and 'timestamps' must be lists")
        if len(sentences) != len(windows):
            raise UserError(f"{where}: {len(sentences)} sentences but {len(windows)} timestamps")
        # TACoS counts in frames, and is the one layout without a duration.
        name = next((key for key in ("video_duration", "duration") if key in record), "num_frames")
        length = field(record, where, "video_duration", "duration", "num_frames")
        rate = 1.0
        if name == "num_frames":
            rate = positive_number(field(record, where, "fps"), where, "fps")
        for index, (sentence, window) in enumerate(zip(sentences, windows, strict=True)):
            place, qid = f"{where}, query {index}", f"{video_id.strip()}#{index}"
            query = checked_query(place, qid, video_id, sentence, [window], length)
            seconds = tuple((start / rate, end / rate) for start, end in query.windows)
            yield place, replace(query, windows=seconds, duration=query.duration / rate)


def _read_json_lines(path: Path, text: str) -> Placed:
    """QVHighlights and the Moment-DETR family."""
    for where, row in json_rows(path, text):
        names = ("qid", "vid", "query", "relevant_windows", "duration")
        values = [field(row, where, name) for name in names]
        check_format_version(row, FORMAT_VERSION, where)
        yield where, checked_query(where, *values)


def _read_charades_sta(path: Path, text: str, tables: Sequence[str | Path]) -> Placed:
    folders = (path.parent, path.resolve().parent.parent / "charades")
    tables = tables or [table for folder in folders for table in folder.glob("Charades_v1_*.csv")]
    if not tables:
        raise UserError(
            f"{path}: Charades-STA needs the video lengths in Charades_v1_train.csv and "
            f"Charades_v1_test.csv (https://prior.allenai.org/projects/charades); "
            f"put them in {folders[0]} or {folders[1]}"
        )
    rows = [
        row
        for table in map(Path, tables)
        for row in read_table(table, read_text(table), _CHARADES_COLUMNS)
    ]
    marks = decimal_marks(row["length"] for _, row in rows)
    lengths = {row["id"]: parse_seconds(row["length"], marks, at, "length") for at, row in rows}
    seen: Counter[str] = Counter()
    for number, line in numbered_lines(text):
        where = f"{path}, line {number}"
        if not (parts := _STA_LINE.fullmatch(line)):
            raise UserError(f"{where}: expected 'id start end##sentence', got {line!r:.60}")
        video_id, start, end, sentence = parts.groups()
        if video_id not in lengths:
            raise UserError(f"{where}: no length for {video_id!r} in {', '.join(map(str, tables))}")
        marks = decimal_marks([start, end])
        window = (
            parse_seconds(start, marks, where, "start"),
            parse_seconds(end, marks, where, "end"),
        )
        qid = _next_qid(seen, video_id)
        yield where, checked_query(where, qid, video_id, sentence, [window], lengths[video_id])


def _read_table(path: Path, text: str) -> Placed:
    """A user's own table. Rows that share a `qid` are windows of one query."""
    rows = read_table(path, text, TABLE_COLUMNS, optional=["qid"])
    times = ("start", "end", "duration")
    marks = decimal_marks(row[name] for _, row in rows for name in times)
    seen: Counter[str] = Counter()
    grouped: dict[str, tuple[str, tuple[str, str, float], list[tuple[float, float]]]] = {}
    for where, row in rows:
        start, end, duration = (parse_seconds(row[name], marks, where, name) for name in times)
        qid = row["qid"] if "qid" in row else _next_qid(seen, row["video"])
        subject = (row["video"], row["sentence"], duration)
        _, first_subject, windows = grouped.setdefault(qid, (where, subject, []))
        if subject != first_subject:
            raise UserError(f"{where}: qid {qid!r} has another video, sentence or duration above")
        windows.append((start, end))
    for qid, (where, (video_id, sentence, duration), windows) in grouped.items():
        yield where, checked_query(where, qid, video_id, sentence, windows, duration)
