"""An audit's findings as the terminal shows them."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from mmvg_curri.evaluation.protocols import Scoring
from mmvg_curri.utils.errors import WIDTH

_METRICS = ("R1@0.5", "R1@0.7", "mIoU")


def summary(report: Mapping[str, Any]) -> str:
    """The scores beside the best blind baseline's, the paired differences and the verdicts."""
    parts = [Scoring(**report["scoring"]).caption]
    sighted = [system for system in report["systems"] if system["kind"] != "blind"]
    blind = [system for system in report["systems"] if system["kind"] == "blind"]
    for split in [split for split in blind[0]["scores"] if split in report["splits"]]:
        size = report["splits"][split]
        title = f"{split}: {size['queries']:,} queries on {size['videos']:,} videos"
        parts.append(_scores(title, sighted, blind, "scores", split))
        if split in blind[0].get("unseen", {}):
            parts.append(
                _scores(
                    f"{split}, without the videos seen in training", sighted, blind, "unseen", split
                )
            )
    differences = [
        f"{pair['system']} minus {pair['minus']}, on {split}: "
        + "{value:+.1f} [{low:+.1f}, {high:+.1f}]".format(**scores["R1@0.5"])
        for pair in report["differences"]
        for split, scores in pair["scores"].items()
        if split != "gap"
    ]
    if differences:
        parts.append(_paragraphs("Paired differences in R1@0.5, with 95% intervals", differences))
    for name, found in {**report["leads"], **report["verdicts"]}.items():
        sentences = [found["headline"], *(finding["text"] for finding in found["findings"])]
        parts.append(_paragraphs(name, sentences))
    return "\n\n".join(filter(None, parts))


def _scores(title: str, sighted: Sequence[Any], blind: Sequence[Any], part: str, split: str) -> str:
    def figures(system: Mapping[str, Any]) -> list[float]:
        return [system[part][split][metric]["value"] for metric in _METRICS]

    rows = {system["name"]: figures(system) for system in sighted if split in system.get(part, {})}
    for system in [max(blind, key=figures)] if sighted else blind:
        rows[f"blind: {system['name']}"] = figures(system)
    width = max(len(title), *(len(name) + 2 for name in rows))
    lines = [title.ljust(width) + "".join(f"{metric:>8}" for metric in _METRICS)]
    lines += [
        f"  {name}".ljust(width) + "".join(f"{v:8.2f}" for v in row) for name, row in rows.items()
    ]
    return "\n".join(lines)


def _paragraphs(title: str, texts: Sequence[str]) -> str:
    style = textwrap.TextWrapper(
        WIDTH, "  ", "    ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join([title, *map(style.fill, filter(None, texts))])
