"""A run's log as an 80-column terminal shows it. The log file keeps MMEngine's whole lines."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from mmengine.runner import LogProcessor, Runner

from mmvg_curri.utils.errors import WIDTH, wrapped

_VAL_METRICS = ("R1@0.5", "R1@0.7", "mIoU", "mAP")
_UNSHOWN = ("Exp name: ", "Load checkpoint from ", "Auto resumed from the latest checkpoint None")
_TIMES = ("time", "data_time")


class Line(str):
    """A line for the log file, with what the terminal shows in its place."""

    brief = ""


def _line(whole: str, *rows: list[str]) -> Line:
    """Each row's items stand on as few lines as they fit."""
    lines: list[str] = []
    for row in filter(None, rows):
        lines.append("  " * bool(lines) + row[0])
        for item in row[1:]:
            if len(lines[-1]) + 2 + len(item) > WIDTH:
                lines.append("")
            lines[-1] += f"  {item}"
    line = Line(whole)
    line.brief = "\n".join(lines)
    return line


class BriefLogProcessor(LogProcessor):
    """Gives each of MMEngine's lines a short form. The test's has none: its table follows."""

    def get_log_after_iter(self, runner: Runner, batch_idx: int, mode: str) -> tuple[dict, str]:
        """The place in the run, the time left, the rate and the loss, then the loss's terms."""
        tag, whole = super().get_log_after_iter(runner, batch_idx, mode)
        first, terms = [whole.partition("]  ")[0] + "]"], []
        if (eta := runner.message_hub.get_info("eta")) is not None:
            first.append(f"eta: {timedelta(seconds=int(eta))}")
        if mode == "train":
            values = _plain_names(tag)
            first += [f"lr: {values['lr']:.1e}"] if "lr" in values else []
            first += [f"loss: {values['loss']:.4f}"] if "loss" in values else []
            terms = [f"{n}: {v:.4f}" for n, v in values.items() if "loss" in n and n != "loss"]
        return tag, _line(whole, first, terms)

    def get_log_after_epoch(
        self, runner: Runner, batch_idx: int, mode: str, with_non_scalar: bool = False
    ) -> tuple[dict, str]:
        """A validation's main metrics, and the one that chooses the checkpoint."""
        tag, whole = super().get_log_after_epoch(runner, batch_idx, mode, with_non_scalar)
        if mode != "val":
            return tag, _line(whole)
        values = {n: v for n, v in _plain_names(tag).items() if isinstance(v, float)}
        chosen = [getattr(hook, "save_best", None) for hook in runner.hooks]
        names = [name for name in values if name in (*_VAL_METRICS, *chosen)]
        names = names or [name for name in values if name not in _TIMES][:3]
        place = f"Epoch(val) [{runner.epoch}]" if self.by_epoch else f"Iter(val) [{runner.iter}]"
        return tag, _line(whole, [place, *(f"{name}: {values[name]:.2f}" for name in names)])


def _plain_names(tag: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix("train/").removeprefix("val/"): own for name, own in tag.items()}


class TerminalFormatter(logging.Formatter):
    """No date and no logger's name, and wrapped lines."""

    def format(self, record: logging.LogRecord) -> str:
        """A warning says that it is one."""
        if isinstance(record.msg, Line):
            return record.msg.brief
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return wrapped(level + record.getMessage())

    @staticmethod
    def shows(record: logging.LogRecord) -> bool:
        """Whether a record says anything to someone who watches."""
        if isinstance(record.msg, Line):
            return bool(record.msg.brief)
        return not record.getMessage().startswith(_UNSHOWN)
