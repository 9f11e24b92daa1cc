"""A sweep's means, spreads and paired differences as Markdown, LaTeX and CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from statistics import fmean, stdev

from mmvg_curri.evaluation.intervals import t_half_width
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import spreadsheet_text

FORMAT_VERSION = 1
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


@dataclass(frozen=True)
class Cell:
    """One row's metric on one split, over seeds. The difference is from the reference row."""

    row: str
    split: str
    metric: str
    seeds: int
    mean: float | None
    deviation: float | None
    difference: float | None
    difference_half_width: float | None


def summarize(
    results: Mapping[str, Sequence[Mapping[str, Mapping[str, float]]]],
    splits: Sequence[str],
    metrics: Sequence[str],
    reference: str | Mapping[str, str],
) -> list[Cell]:
    """Reduce `results[row][seed][split][metric]`, pairing each seed with the reference's.

    Args:
        reference: One row for all, or each row's own.
    """
    cells = []
    for row, seeds in results.items():
        other = reference if isinstance(reference, str) else reference[row]
        for metric in metrics:
            # A split may have no moments of some length, and a head no fifth answer.
            for split in [s for s in splits if any(metric in r[0][s] for r in results.values())]:
                values, base = (
                    [scores[split][metric] for scores in runs if metric in scores[split]]
                    for runs in (seeds, results[other])
                )
                gains = [ours - theirs for ours, theirs in zip(values, base, strict=False)]
                gain = fmean(gains) if gains and row != other else None
                half = None if gain is None else t_half_width(gains)
                mean = fmean(values) if values else None
                spread = stdev(values) if len(values) > 1 else None
                cells.append(Cell(row, split, metric, len(seeds), mean, spread, gain, half))
    if not cells:
        raise UserError(f"the splits {', '.join(splits)} have no queries for {', '.join(metrics)}")
    return cells


def _gain(cell: Cell) -> str:
    gain, half = cell.difference, cell.difference_half_width
    if gain is None:
        return "-"
    return f"{gain:+.1f}" + ("" if half is None else f" [{gain - half:+.1f}, {gain + half:+.1f}]")


def _grids(cells: Sequence[Cell], protocol: str) -> list[tuple[str, list[list[str]]]]:
    """The table of means and the table of differences, each with its caption."""
    header = ["", *dict.fromkeys(f"{cell.metric} {cell.split}" for cell in cells)]
    means: dict[str, list[str]] = {}
    gains: dict[str, list[str]] = {}
    compared = {cell.row for cell in cells if cell.difference is not None}
    for cell in cells:
        spread = "" if cell.deviation is None else f" ± {cell.deviation:.1f}"
        mean = "-" if cell.mean is None else f"{cell.mean:.1f}{spread}"
        means.setdefault(cell.row, [cell.row]).append(mean)
        if cell.row in compared:
            gains.setdefault(cell.row, [cell.row]).append(_gain(cell))
    # The reference has no differences, and neither has a row without any figure.
    references = {cell.row for cell in cells if cell.row not in gains and cell.mean is not None}
    reference = min(references) if len(references) == 1 else "each model's first row"
    grids = [
        (f"Mean ± standard deviation over {cells[0].seeds} seed(s)", [header, *means.values()]),
        (f"Difference from {reference}, paired by seed [95% interval]", [header, *gains.values()]),
    ]
    named = f". {protocol}" if protocol else ""
    return [(caption + named, grid) for caption, grid in grids[: 2 if gains else 1]]


def as_markdown(cells: Sequence[Cell], protocol: str = "") -> str:
    """Two pipe tables."""

    def escape(text: str) -> str:
        return re.sub(r"[\\|*_`<>&!]|(?<=\])\(", r"\\\g<0>", " ".join(text.split()))

    blocks = []
    for caption, grid in _grids(cells, protocol):
        lines = ["| " + " | ".join(map(escape, row)) + " |" for row in grid]
        lines.insert(1, "|---" + "|--:" * (len(grid[0]) - 1) + "|")
        blocks.append("\n".join([f"{escape(caption)}:", "", *lines]))
    return "\n\n".join(blocks) + "\n"


def as_latex(cells: Sequence[Cell], protocol: str = "") -> str:
    """Two tables that need the booktabs package."""

    def escape(text: str) -> str:
        text = re.sub(r"[\\~^<>|&%$#_{}]", lambda m: _LATEX.get(m[0], "\\" + m[0]), text)
        return "{" + text.replace("±", r"$\pm$") + "}"

    lines = []
    for caption, grid in _grids(cells, protocol):
        header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in grid)
        lines += [r"\begin{table}", r"\caption" + escape(caption)]
        lines += [r"\begin{tabular}{l" + "r" * (len(grid[0]) - 1) + "}", r"\toprule", header]
        lines += [r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def as_csv(cells: Sequence[Cell], protocol: str = "") -> str:
    """One line a cell, unrounded. A `protocol` adds a last column."""
    out, named = io.StringIO(), {"protocol": protocol} if protocol else {}
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*(field.name for field in fields(Cell)), "format_version", *named])
    for cell in cells:
        writer.writerow(map(spreadsheet_text, [*astuple(cell), FORMAT_VERSION, *named.values()]))
    return out.getvalue()
