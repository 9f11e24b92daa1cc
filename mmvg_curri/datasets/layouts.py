"""The readers of the field's layouts. docs/data.md shows each one."""

import re
from collections import Counter
from collections.abc import Iterator

from mmvg_curri.datasets.logs import as_nested, keyed_part, read_rows
from mmvg_curri.datasets.readers import READERS, AnnotationFile, Fields, Reader
from mmvg_curri.datasets.records import (
    Record,
    check_format_version,
    checked_windows,
    field,
    positive_number,
)
from mmvg_curri.datasets.tables import (
    NoHeader,
    decimal_marks,
    parse_seconds,
    read_table,
    read_times,
)
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import numbered_lines

FORMAT_VERSION = 1

TABLE_COLUMNS = {
    "video": ("video videoid vid videoname", "filename"),
    "start": ("start starttime begin",),
    "end": ("end endtime stop",),
    "sentence": ("sentence query caption description", "text", "label"),
    "duration": ("videoduration videolength", "duration"),
    "qid": ("qid queryid",),
}
_OPTIONAL_COLUMNS = ("start", "end", "duration", "qid")
_STA_LINE = re.compile(r"(\S+)\s+(\S+)\s+([^\s#]+)\s*##(.*)")
_DIDEMO_SECONDS = 5


@READERS.register_module("table")
class TableReader(Reader):
    """A user's own table. Rows that share a `qid` are windows of one query."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """Text with at least one of the headings."""
        if file.is_json:
            return False
        try:
            read_table(file.path, file.text, TABLE_COLUMNS, _OPTIONAL_COLUMNS)
        except NoHeader as error:
            return error.near
        return True

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """Without the columns start and end, the queries have no labels."""
        rows = read_table(file.path, file.text, TABLE_COLUMNS, _OPTIONAL_COLUMNS)
        names = [name for name in ("start", "end", "duration") if rows and name in rows[0][1]]
        if len(missing := {"start", "end"} - set(names)) == 1:
            raise UserError(f"{file.path}: the header lacks a column (missing: {min(missing)})")
        grouped: dict[object, Record] = {}
        for (where, row), times in zip(rows, read_times(rows, names), strict=True):
            duration = times[-1] if "duration" in names else None
            fresh = Record(where, row["video"], row["sentence"], [], duration, row.get("qid"))
            first = grouped.setdefault(row.get("qid", where), fresh)
            if fresh[1:3] != first[1:3] or duration != first.duration:
                raise UserError(
                    f"{where}: qid {fresh.qid!r} has another video, sentence or duration above"
                )
            first.windows.extend([] if missing else [times[:2]])
        yield from grouped.values()


@READERS.register_module("Charades-STA")
class CharadesSTAReader(Reader):
    """Lines of ``id start end##sentence``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the ``##`` after a number."""
        table = file.path.suffix.lower() in (".csv", ".tsv")
        return not (file.is_json or table) and bool(re.search(r"\d\s*##", file.text[:10_000]))

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """The durations are in other files."""
        for number, line in numbered_lines(file.text):
            where = f"{file.path}, line {number}"
            if not (parts := _STA_LINE.fullmatch(line)):
                raise UserError(f"{where}: expected 'id start end##sentence', got {line!r:.60}")
            marks = decimal_marks(parts.group(2, 3))
            window = [
                parse_seconds(parts[i], marks, where, n) for i, n in ((2, "start"), (3, "end"))
            ]
            yield Record(where, parts[1], parts[4], [window])


@READERS.register_module("ActivityNet, Charades-CD and TACoS")
class ByVideoReader(Reader):
    """One object keyed by video, with ``sentences`` and ``timestamps``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first video's fields."""
        return "sentences" in file.first_entry

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """TACoS counts in frames."""
        for video_id, video in file.entries("video"):
            sentences, windows, rate = video["sentences"], video["timestamps"], 1.0
            if not isinstance(sentences, list) or not isinstance(windows, list):
                raise UserError(f"{video.where}: 'sentences' and 'timestamps' must be lists")
            if len(sentences) != len(windows):
                raise UserError(
                    f"{video.where}: {len(sentences)} sentences but {len(windows)} timestamps"
                )
            length = field(video, video.where, "video_duration", "duration", "num_frames")
            if not video.keys() & {"video_duration", "duration"}:
                rate = positive_number(video["fps"], video.where, "fps")
            duration = positive_number(length, video.where, "the duration") / rate
            for index, (sentence, window) in enumerate(zip(sentences, windows, strict=True)):
                where = f"{video.where}, query {index}"
                ((start, end),) = checked_windows([window], where)
                yield Record(where, video_id, sentence, [(start / rate, end / rate)], duration)


@READERS.register_module("QVHighlights and Moment-DETR")
class MomentDETRReader(Reader):
    """Rows with ``qid``, ``vid``, ``query``, ``duration`` and ``relevant_windows``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first row's fields."""
        return bool(file.first_row.keys() & {"vid", "relevant_windows"}) and not file.first_entry

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """It is also the layout that we write."""
        for row in file.rows():
            if "pred_relevant_windows" in row and "relevant_windows" not in row:
                raise UserError(f"{file.path}: holds predictions, where labels are wanted")
            check_format_version(row, FORMAT_VERSION, row.where)
            labels = row.get("relevant_windows"), row.get("duration")
            yield Record(row.where, row["vid"], row["query"], *labels, row.given("qid"))


@READERS.register_module("TVR")
class TVRReader(Reader):
    """Rows with ``desc_id``, ``vid_name``, ``desc``, ``duration`` and ``ts``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first row's fields."""
        return "desc_id" in file.first_row

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """A query has one window."""
        for row in file.rows():
            labels = row.get("ts") and [row["ts"]], row.get("duration")
            yield Record(row.where, row["vid_name"], row["desc"], *labels, row.given("desc_id"))


@READERS.register_module("DiDeMo")
class DiDeMoReader(Reader):
    """Rows whose ``times`` are each annotator's first and last segment of five seconds."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first row's fields."""
        return file.first_row.keys() >= {"annotation_id", "times"}

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """The label is the commonest window, or each of several that are as common."""
        for row in file.rows():
            votes = Counter(checked_windows(row["times"], row.where))
            most, step = max(votes.values(), default=0), _DIDEMO_SECONDS
            windows = [(step * i, step * (j + 1)) for (i, j), n in votes.items() if n == most]
            duration = step * positive_number(row["num_segments"], row.where, "num_segments")
            qid = row.given("annotation_id")
            yield Record(row.where, row["video"], row["description"], windows, duration, qid)


@READERS.register_module("CPL")
class CPLReader(Reader):
    """Rows of ``[id, duration, [start, end], sentence]``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first row's form."""
        first = file.values[0][1] if file.values else None
        return isinstance(first, list) and len(first) >= 4 and isinstance(first[2], list)

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """Anything after the sentence is left aside."""
        for where, row in file.values:
            if not isinstance(row, list) or len(row) < 4:
                raise UserError(f"{where}: expected [id, duration, window, sentence]: {row!r:.60}")
            yield Record(where, row[0], row[3], [row[2]], row[1])


@READERS.register_module("TimeChat")
class TimeChatReader(Reader):
    """An object whose ``annotations`` have ``id``, ``image_id``, ``caption`` and ``timestamp``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By that list."""
        return len(file.values) == 1 and isinstance(file.first_row.get("annotations"), list)

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """It gives no durations."""
        for number, values in enumerate(file.first_row["annotations"], 1):
            row = Fields(values, f"{file.path}, record {number}")
            labels = [row["timestamp"]], row.get("duration")
            yield Record(row.where, row["image_id"], row["caption"], *labels, row.given("id"))


@READERS.register_module("lmms-eval")
class LmmsEvalReader(Reader):
    """Rows with ``video``, ``caption`` and ``timestamp``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first row's fields."""
        return file.first_row.keys() >= {"video", "caption", "timestamp"}

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """A timestamp is one window, or a list of them."""
        for row in file.rows():
            labels = as_nested(row["timestamp"]), row.get("duration")
            yield Record(row.where, row["video"], row["caption"], *labels)


@READERS.register_module("the logs of lmms-eval and TimeLens")
class LogReader(Reader):
    """The labels in keys of the form ``video>>>sentence>>>[start, end]``."""

    def recognizes(self, file: AnnotationFile) -> bool:
        """By the first key."""
        return keyed_part(file.first_row) is not None

    def read(self, file: AnnotationFile) -> Iterator[Record]:
        """The answers are left aside."""
        for row in read_rows(file.path):
            yield Record(row.where, row.video, row.sentence, row.labels, row.duration)
