"""The audit as one self-contained HTML page."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from mmvg_curri.datasets.query import Query
from mmvg_curri.evaluation.audit import System
from mmvg_curri.visualization import plots

HEADLINE_METRICS = ("R1@0.5", "R1@0.7", "mIoU")


def _inline(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(plots.png(figure)).decode()


def _predicted_shares(
    system: System, splits: Mapping[str, Sequence[Query]]
) -> dict[str, np.ndarray]:
    return {
        split: np.array(
            [
                np.clip(np.array(moments[0][:2]) / query.duration, 0, 1)
                for query, moments in zip(splits[split], ranked, strict=True)
                if len(moments)
            ]
        )
        for split, ranked in system.answers.items()
    }


def render_report(
    title: str,
    report: Mapping[str, Any],
    splits: Mapping[str, Sequence[Query]],
    systems: Sequence[System],
) -> str:
    """The page for an `audit` of `systems`. All text in it is escaped, and it runs no script."""
    sighted = [system for system in systems if system.kind != "blind"]
    labelled = {
        name: np.array([share for query in queries for share in query.shares])
        for name, queries in splits.items()
    }
    curves = [s for s in report["systems"] if s["kind"] != "blind" or s["name"] == "density prior"]
    tests = list(systems[-1].answers)
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        title=title,
        report=report,
        tests=tests,
        columns=list(report["systems"][-1]["scores"]),
        metrics=HEADLINE_METRICS,
        labelled=_inline(plots.densities(labelled, "Greens")),
        predicted={
            s.name: _inline(plots.densities(_predicted_shares(s, splits), "Blues")) for s in sighted
        },
        curves=[_inline(plots.recall_curves(curves, split)) for split in tests if curves],
        examples={
            system.name: [
                (
                    e,
                    _inline(
                        plots.timeline(
                            e.query.duration, e.moments, e.query.clipped_windows, e.score_map
                        )
                    ),
                )
                for e in system.examples
            ]
            for system in sighted
        },
    )
