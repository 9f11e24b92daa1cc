"""Pictures of moments. They use no global state of matplotlib, and need no screen."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from mmvg_curri.datasets.predictions import Ranked
from mmvg_curri.datasets.query import Window

LABEL_COLOUR, ANSWER_COLOUR = "#009e73", "#0072b2"
_BINS = 48
_FEWEST_IN_BIN = 5


def png(figure: Figure) -> bytes:
    """Render a figure."""
    out = io.BytesIO()
    figure.savefig(out, format="png", dpi=110)
    return out.getvalue()


def _title(axes: Axes, text: str) -> None:
    # Names and sentences come from users, so a $ must not start a formula.
    axes.set_title(text, fontsize=10, parse_math=False, wrap=True)


def _moment_plane(axes: Axes) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")
    axes.set_xlabel("start")
    axes.fill([0, 1, 1], [0, 0, 1], color="#eeeeee", zorder=0.5)


def densities(panels: Mapping[str, np.ndarray], colours: str) -> Figure:
    """For each title, the density of (M, 2) windows in shares of the video."""
    figure = Figure((2.4 * len(panels) + 0.3, 2.7), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
    for axes, (title, shares) in zip(row, panels.items(), strict=True):
        starts, ends = shares.reshape(-1, 2).T
        counts = np.histogram2d(starts, ends, bins=_BINS, range=[(0, 1), (0, 1)])[0]
        smooth = gaussian_filter(counts, 1.5).T
        axes.imshow(np.sqrt(smooth), origin="lower", extent=(0, 1, 0, 1), cmap=colours, vmin=0)
        _moment_plane(axes)
        _title(axes, title)
    row[0].set_ylabel("end")
    return figure


def recall_curves(systems: Sequence[Mapping[str, Any]], split: str) -> Figure:
    """R@1 at IoU 0.5 by the labelled moment's centre and length, from an audit's systems."""
    figure = Figure((10, 3.1), layout="constrained")
    row = figure.subplots(1, 2, sharey=True)
    for axes, (kind, label) in zip(
        row, {"position": "centre", "length": "length"}.items(), strict=True
    ):
        lines = []
        for index, system in enumerate(systems):
            if split not in system["recall_by"]:
                continue
            bins = system["recall_by"][split][kind]
            recall = [b["R1@0.5"] if b["queries"] >= _FEWEST_IN_BIN else np.nan for b in bins]
            blind = system["kind"] == "blind"
            colour, style = ("grey", "s--") if blind else (f"C{index}", "o-")
            lines += axes.plot(recall, style, color=colour, markersize=4)
            ticks = [f"{b['from']:g}-{b['to']:g}\nn={b['queries']}" for b in bins]
            axes.set_xticks(range(len(bins)), ticks, fontsize=8)
        axes.set(ylim=(-3, 103), xlabel=f"the moment's {label}, as a share of the video")
        axes.grid(alpha=0.3)
    row[0].set_ylabel(f"R1@0.5 on {split}", parse_math=False)
    names = [f" {system['name']}" for system in systems if split in system["recall_by"]]
    legend = figure.legend(lines, names, loc="outside right upper", fontsize=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def timeline(
    duration: float,
    moments: Ranked,
    labelled: Sequence[Window] = (),
    score_map: np.ndarray | None = None,
    title: str = "",
) -> Figure:
    """Ranked `moments` under the `labelled` ones, in seconds.

    Args:
        score_map: (K, 3) [start, end, score] of every candidate, in shares of the video.
    """
    figure = Figure((9, 2.5), layout="constrained")
    if score_map is None:
        axes = figure.subplots()
    else:
        axes, plane = figure.subplots(1, 2, width_ratios=[2.4, 1])
        _draw_score_map(plane, score_map, np.array(labelled).reshape(-1, 2) / duration)
    for start, end in labelled:
        axes.barh(0, end - start, left=start, color=LABEL_COLOUR)
    names = ["label"] if labelled else []
    for rank, (start, end, *score) in enumerate(moments[:5], 1):
        axes.barh(
            len(names), end - start, left=start, color=ANSWER_COLOUR, alpha=0.45 if rank > 1 else 1
        )
        names.append(f"#{rank}" + "".join(f"  {value:.2f}" for value in score))
    axes.set_yticks(range(len(names)), names)
    axes.set(xlim=(0, duration), ylim=(max(len(names), 1) - 0.4, -0.6), xlabel="seconds")
    axes.spines[["top", "right"]].set_visible(False)
    _title(axes, title)
    return figure


def _draw_score_map(axes: Axes, candidates: np.ndarray, labelled: np.ndarray) -> None:
    start, end, score = candidates[np.argsort(candidates[:, 2])].T
    dots = axes.scatter(
        start, end, 5000 / max(len(score), 120), score, marker="s", cmap="Blues", vmin=0
    )
    axes.scatter(
        labelled[:, 0],
        labelled[:, 1],
        90,
        LABEL_COLOUR,
        marker="*",
        edgecolors="white",
        clip_on=False,
        zorder=3,
    )
    _moment_plane(axes)
    axes.set_ylabel("end")
    axes.figure.colorbar(dots, ax=axes, label="score")
