"""Tables as spreadsheets save them, and times as people type them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from mmvg_curri.utils.errors import UserError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50

_UNIT = re.compile(r"[(\[]\s*(s|secs?|seconds|h+:mm:ss|m+:ss)\s*[)\]]|[ _](s|secs?|seconds)$")
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*(?P<rest>[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def read_table(
    path: Path, text: str, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> list[tuple[str, dict[str, str]]]:
    """The rows under the header, each as (place for messages, text by column).

    Args:
        columns: The headings that each column may have, in lower case and without spaces or
            punctuation. The header is the first row that has all but the `optional` ones.
    """
    separator, header_line, header = _find_header(path, text, columns, optional)
    places = {}
    for column, headings in columns.items():
        found = [place for place, cell in enumerate(header) if _heading(cell) in headings]
        if len(found) > 1:
            names = " and ".join(repr(header[place]) for place in found)
            raise UserError(f"{path}, line {header_line}: both {names} could be the {column}")
        if found:
            places[column] = found[0]
    width = max(place for place, cell in enumerate(header) if cell) + 1
    rows = []
    for line, cells in _rows(path, text, separator, strict=True):
        if line <= header_line or cells == header:
            continue
        where = f"{path}, line {line}"
        if any(cells[width:]):
            raise UserError(
                f"{where}: more cells than the header has; quote any that holds {separator!r}"
            )
        cells += [""] * (width - len(cells))
        rows.append((where, {column: cells[place] for column, place in places.items()}))
    return rows


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", cell.lower()))


def _rows(path: Path, text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            # A quote left open takes the rows below into its cell, and they would be lost.
            if strict and any(cell.partition("\n")[2].count(separator) >= 4 for cell in cells):
                raise UserError(f"{path}, line {line}: a quote is opened and not closed")
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise UserError(f"{path}, line {line}: {error}") from None


def _find_header(
    path: Path, text: str, columns: Mapping[str, Sequence[str]], optional: Sequence[str]
) -> tuple[str, int, list[str]]:
    required = [column for column in columns if column not in optional]
    fewest_missing = required
    for separator in SEPARATORS:
        for line, cells in islice(_rows(path, text, separator, strict=False), MAX_TITLE_ROWS):
            headings = {_heading(cell) for cell in cells}
            missing = [column for column in required if headings.isdisjoint(columns[column])]
            if not missing:
                return separator, line, cells
            fewest_missing = min(fewest_missing, missing, key=len)
    raise UserError(
        f"{path}: found no header with the columns {', '.join(required)}, separated by commas, "
        f"semicolons, tabs or bars (missing: {', '.join(fewest_missing)})"
    )


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that a file's times show, beyond doubt, to be decimal ones."""
    marks = set()
    for cell in cells:
        grouped = _GROUPED.fullmatch(cell)
        decimals = (grouped["rest"] or "") if grouped else cell
        marks.update(re.findall(r"[.,]", decimals))
    return marks


def parse_seconds(cell: str, marks: set[str], where: str, name: str) -> float:
    """Read seconds, `m:ss` or `h:mm:ss`. The file's decimal `marks` settle what 1,234 means."""
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = clock.groups("0")
        whole, _, decimals = seconds.replace(",", ".").partition(".")
        # Through text, so that 1:02.3 is the very float that 62.3 is.
        return float(f"{int(hours) * 3600 + int(minutes) * 60 + int(whole)}.{decimals}")
    plain = cell.replace("\N{MINUS SIGN}", "-")
    if ambiguous := _AMBIGUOUS.fullmatch(cell):
        if len(marks) == 2 or (not marks and ambiguous[1] == ","):
            raise UserError(
                f"{where}: {name} {cell!r} could have decimals or a thousands separator; "
                "write it with a decimal point or without the separator"
            )
        if marks and ambiguous[1] not in marks:
            plain = cell.replace(ambiguous[1], "")
    elif grouped := _GROUPED.fullmatch(cell):
        plain = cell.replace(grouped["mark"], "")
    if len(plain) > 64 or not _NUMBER.fullmatch(plain):
        raise UserError(f"{where}: {name} is neither seconds nor h:mm:ss: {cell!r:.60}")
    return float(plain.replace(",", "."))
