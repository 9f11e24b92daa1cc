"""Times as people type them."""

import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from mmvg_curri.datasets.tables import Row
from mmvg_curri.utils.errors import UserError

_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,'’\s])\d{3}((?P=mark)\d{3})*(?P<rest>[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def read_times(rows: Sequence[Row], names: Sequence[str]) -> list[list[float]]:
    """Each row's seconds in the columns `names`, which should rise, as start, end, duration do.

    A number such as 1.200 is read by the file's other times, and refused where that reading
    fits the rows no better than the other one.
    """
    # Chinese and Japanese keyboards type full-width digits and marks.
    rows = [(at, {name: normalize("NFKC", row[name]) for name in names}) for at, row in rows]
    marks = decimal_marks(row[name] for _, row in rows for name in names)

    def read(marks: set[str]) -> list[list[float]]:
        return [[parse_seconds(row[name], marks, at, name) for name in names] for at, row in rows]

    times = read(marks)
    cells = ((at, name, _AMBIGUOUS.fullmatch(row[name])) for at, row in rows for name in names)
    doubtful = next((cell for cell in cells if cell[2] and cell[2][1] not in marks), None)
    if doubtful and doubtful[2] and len(names) > 1:
        other = read({doubtful[2][1]} if marks else {","})
        gain = _misfits(other) - _misfits(times)
        if gain < 0 or (marks and gain == 0):
            raise _ambiguity(doubtful[0], doubtful[1], doubtful[2][0])
    return times


def _misfits(times: Iterable[Sequence[float]]) -> int:
    # Labels often reach a little past their video, but not twice as far.
    return sum(row[0] > row[1] or row[-2] > 2 * row[-1] for row in times)


def _ambiguity(where: str, name: str, cell: str) -> UserError:
    return UserError(
        f"{where}: {name} {cell!r} is ambiguous: it could have decimals or a thousands "
        "separator; write all times with one decimal mark and without the separator"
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
            raise _ambiguity(where, name, cell)
        if marks and ambiguous[1] not in marks:
            plain = cell.replace(ambiguous[1], "")
    elif grouped := _GROUPED.fullmatch(cell):
        plain = cell.replace(grouped["mark"], "")
    if len(plain) > 64 or not _NUMBER.fullmatch(plain):
        raise UserError(f"{where}: {name} is neither seconds nor h:mm:ss: {cell!r:.60}")
    return float(plain.replace(",", "."))
