"""The layouts in which models' answers come, each read into rows of one kind."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmvg_curri.datasets.readers import AnnotationFile, Fields
from mmvg_curri.datasets.records import check_format_version, checked_windows, identifier
from mmvg_curri.datasets.tables import NoHeader, read_table
from mmvg_curri.structures import Window
from mmvg_curri.utils.errors import UserError

FORMAT_VERSION = 1
MARK = "pred_relevant_windows"
# The names of each field, of which the first that a row has counts. "answer" comes late, since
# beside a prediction it is often the label.
_NAMES = {
    "qid": "qid query_id question_id desc_id annotation_id id",
    "video": "vid video video_id video_name vid_name vname image_id video_path",
    "sentence": "query sentence caption description desc question",
    "answer": f"{MARK} response pred prediction pred_answer model_output model_response output "
    "outputs generated_text generated_cap completion filtered_resps answer answers text",
}
_KEY_MARK = ">>>"


class Row(NamedTuple):
    """One answer, with whatever its file says about its query.

    Attributes:
        answer: Text, a list of windows, or None, not yet checked.
        labels: The query's windows in seconds, in a log that carries them.
        keyed: Whether its layout holds one answer for all queries of one video and sentence.
    """

    where: str
    answer: Any
    qid: str | None = None
    video: str | None = None
    sentence: str | None = None
    labels: tuple[Window, ...] | None = None
    duration: Any = None
    keyed: bool = False


def plain_id(qid: object) -> str:
    """A data frame may have written the id 7 into a table as 7.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(qid))


def read_rows(path: str | Path) -> list[Row]:
    """A file's answers, in its order. The layout is told from the content."""
    file = AnnotationFile(Path(path))
    first, entry = file.first_row, file.first_entry
    if not file.is_json:
        return _table(file)
    if keyed_part(first):
        return [row for values in file.rows() for row in _keyed(values)]
    if isinstance(entry.get("timestamp", ()), list | None):  # TimeChat's.
        return [_row(row, row["timestamp"], qid) for qid, row in file.entries("query")]
    if isinstance(inner := next(iter(entry.values()), None), dict) and "start" in inner:
        return list(_distime(file))
    if _answer_name(entry) and not _answer_name(first):
        return [_row(row, row[_answer_name(row) or MARK], qid) for qid, row in file.entries()]
    if not file.values or "qid" in first or _answer_name(first):
        name = _answer_name(first) or MARK
        return [_row(row, row[_answer_name(row) or name]) for row in file.rows()]
    raise _unknown(file)


def _unknown(file: AnnotationFile) -> UserError:
    return UserError(
        f"{file.path}: {'valid JSON, but ' if file.is_json else ''}in no layout of predictions "
        f"that we know: rows with qid and {MARK}, as Moment-DETR writes; rows with video, query "
        "and response; or the results of lmms-eval, TimeLens, TimeChat, DisTime or NumPro"
    )


def _answer_name(row: Mapping[str, Any]) -> str | None:
    return _name_of(row, "answer")


def _name_of(row: Mapping[str, Any], field: str) -> str | None:
    names = {name.lower(): name for name in row}
    return next((names[name] for name in _NAMES[field].split() if name in names), None)


def _row(values: Fields, answer: Any, key: str | None = None) -> Row:
    where = values.where
    check_format_version(values, FORMAT_VERSION, where)
    qid, video, sentence = (values.get(_name_of(values, name)) for name in list(_NAMES)[:3])
    qid, labels = key if key is not None else qid, None
    qid = None if qid is None else plain_id(identifier(qid, where, "qid"))
    video = None if video is None else str(identifier(video, where, "vid"))
    if "gt_start" in values:
        labels = checked_windows([[values["gt_start"], values["gt_end"]]], where)
        # NumPro names the n-th query of a video, from 1.
        if video is None and (parts := re.fullmatch(r"(.+)_([1-9]\d{0,8})", qid or "")):
            video, qid = parts[1], f"{parts[1]}#{int(parts[2]) - 1}"
    elif values.get("relevant_windows") is not None:
        labels = checked_windows(values["relevant_windows"], where)
    sentence = sentence if isinstance(sentence, str) else None
    return Row(where, answer, qid, video, sentence, labels, values.get("duration"))


def keyed_part(values: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The object whose keys are ``video>>>sentence>>>label``. Samples hold it under a metric."""
    parts = [values, *(part for part in values.values() if isinstance(part, dict))]
    return next((part for part in parts if _KEY_MARK in next(iter(part), "")), None)


def _keyed(values: Fields) -> Iterator[Row]:
    """The logs of lmms-eval and TimeLens."""
    if (part := keyed_part(values)) is None:
        raise UserError(f"{values.where}: has no key of the form video>>>sentence>>>[start, end]")
    for key, answer in part.items():
        video, _, rest = key.partition(_KEY_MARK)
        sentence, _, label = rest.rpartition(_KEY_MARK)
        where, duration = f"{values.where}, key {key!r:.100}", None
        try:
            windows = json.loads(label[:100_000].replace("(", "[").replace(")", "]"))
        except (ValueError, RecursionError):
            raise UserError(f"{where}: expected video>>>sentence>>>[start, end]") from None
        if isinstance(answer, dict):
            fields, duration = Fields(answer, where), answer.get("duration")
            said = _answer_name(fields)
            answer = fields.get("timestamps") or fields[said or "timestamps"]
        labels = checked_windows(as_nested(windows), where)
        yield Row(where, answer, None, video, sentence, labels, duration, keyed=True)


def as_nested(windows: Any) -> Any:
    """One [start, end] as a list of windows. Anything else stays as it is."""
    is_pair = isinstance(windows, list) and len(windows) == 2 and not isinstance(windows[0], list)
    return [windows] if is_pair else windows


def _distime(file: AnnotationFile) -> Iterator[Row]:
    for video, sentences in file.entries("video"):
        for sentence, values in sentences.items():
            where = f"{sentences.where}, sentence {sentence!r:.60}"
            window = (
                [] if values is None else [Fields(values, where)[end] for end in ("start", "end")]
            )
            yield Row(where, [window] * bool(window), None, video, sentence, keyed=True)


def _table(file: AnnotationFile) -> list[Row]:
    columns = {field: names.replace("_", "").split() for field, names in _NAMES.items()}
    try:
        rows = read_table(file.path, file.text, columns, optional=list(_NAMES)[:3])
    except NoHeader:
        raise _unknown(file) from None
    return [
        Row(
            at,
            row["answer"],
            row.get("qid") or None,
            row.get("video") or None,
            row.get("sentence") or None,
        )
        for at, row in rows
    ]
