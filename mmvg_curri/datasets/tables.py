"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from mmvg_curri.utils.errors import UserError

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50

_UNIT = re.compile(r"[(\[]\s*(s|secs?|seconds|h+:mm:ss|m+:ss)\s*[)\]]|[ _](s|secs?|seconds)$")


Row = tuple[str, dict[str, str]]


class NoHeader(UserError):
    """No row of a file has the wanted columns. `near` says whether one has some of them."""

    near = False


def read_table(
    path: Path, text: str, columns: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> list[Row]:
    """The rows under the header, each as (place for messages, text by column).

    Args:
        columns: The headings that each column may have, in lower case and without spaces or
            punctuation, as groups such as "video vid". An earlier group wins over a later one.
            The header is the first row that has all but the `optional` columns.
    """
    separator, header_line, header = _find_header(path, text, columns, optional)
    places = {}
    for column, groups in columns.items():
        by_group = (
            [place for place, cell in enumerate(header) if _heading(cell) in group.split()]
            for group in groups
        )
        found = next(filter(None, by_group), [])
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
        if any(_holds_rows(cell, separator, width) for cell in cells):
            raise UserError(f"{where}: a quote is opened and not closed")
        if any(cells[width:]):
            raise UserError(
                f"{where}: more cells than the header has; quote any that holds {separator!r}"
            )
        cells += [""] * (width - len(cells))
        rows.append((where, {column: cells[place] for column, place in places.items()}))
    return rows


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a quote left open has taken the rows below into its cell, where they'd be lost."""
    if "\n" not in cell or cell.count(separator) < width - 1:
        return False
    # Prose over several lines has commas too, but a space after each.
    return separator != "," or bool(re.search(r",\S|, *\d", cell))


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", _UNIT.sub("", cell.lower()))


def _rows(path: Path, text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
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
    headings = {column: " ".join(groups).split() for column, groups in columns.items()}
    headers = []
    for separator in SEPARATORS:
        for line, cells in islice(_rows(path, text, separator, strict=False), MAX_TITLE_ROWS):
            found = {_heading(cell) for cell in cells}
            missing = [column for column in required if found.isdisjoint(headings[column])]
            count = sum(not found.isdisjoint(own) for own in headings.values())
            headers.append((missing, count, separator, line, cells))
    # The fullest, since a title may name a video and a sentence too.
    missing, count, *place = min(headers, key=lambda h: (len(h[0]), -h[1]), default=(required, 0))
    if missing:
        error = NoHeader(
            f"{path}: found no header with the columns {', '.join(required)}, separated by "
            f"commas, semicolons, tabs or bars (missing: {', '.join(missing)})"
        )
        error.near = count > 0
        raise error
    return place[0], place[1], place[2]  # type: ignore[return-value]
