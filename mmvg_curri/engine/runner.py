"""MMEngine's runner as our commands use it: brief on a terminal, and careful with its folder."""

import io
import logging
from collections.abc import Mapping
from contextlib import redirect_stdout
from datetime import timedelta
from pathlib import Path
from typing import Any

from mmengine.logging import MMLogger
from mmengine.runner import LogProcessor, Runner

from mmvg_curri.engine.settings import MMENGINE_HOOKS
from mmvg_curri.utils.errors import WIDTH, wrapped
from mmvg_curri.utils.files import starts_with_mark, write_text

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
    return {name.removeprefix("train/").removeprefix("val/"): value for name, value in tag.items()}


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


_HEADER = "# The merged config of the run in this folder.\n"


class BriefRunner(Runner):
    """It trains and tests exactly as `Runner` does.

    Attributes:
        folder_is_locked: Set by a caller who holds the work folder's lock.
    """

    folder_is_locked = False

    def build_logger(self, log_level: Any = "INFO", *args: Any, **kwargs: Any) -> MMLogger:
        """Shorten the terminal's lines, and hold back the opening pages of environment."""
        logger = super().build_logger(log_level, *args, **kwargs)
        self._terminal = logger.handlers[0]
        self._level = self._terminal.level
        if self._level > logging.DEBUG:
            self._terminal.setFormatter(TerminalFormatter())
            self._terminal.addFilter(TerminalFormatter.shows)
            self._terminal.setLevel(max(self._level, logging.WARNING))
        return logger

    def build_log_processor(self, log_processor: Any) -> LogProcessor:
        """Ours, unless the config names one."""
        if isinstance(log_processor, dict) and "type" not in log_processor:
            return BriefLogProcessor(**log_processor)
        return super().build_log_processor(log_processor)

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        """Pass ``find_unused_parameters`` on, which MMEngine reads only without a wrapper."""
        if model_wrapper_cfg and self.cfg.get("find_unused_parameters"):
            model_wrapper_cfg = {"find_unused_parameters": True, **model_wrapper_cfg}
        return super().wrap_model(model_wrapper_cfg, model)

    def register_default_hooks(self, hooks: Any = None) -> None:
        """Let None take out any hook. MMEngine allows that only for its own."""
        given = (hooks or {}).items()
        super().register_default_hooks({n: h for n, h in given if h or n in MMENGINE_HOOKS})

    def dump_config(self) -> None:
        """End the opening pages. The copy waits for `save_config`, since the run may be refused."""
        self._terminal.setLevel(self._level)

    def _log_env(self, env_cfg: dict) -> None:
        # Gathering it calls the compilers, which takes longer than a small run's epoch.
        if self._level <= logging.DEBUG:
            super()._log_env(env_cfg)

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        """Copy the config once every hook has accepted the run."""
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_train":
            self.save_config()

    def save_config(self) -> None:
        """Leave the merged config in the work folder, never in place of a user's own file."""
        source = Path(self.cfg.filename or "config.py")
        path = Path(self.work_dir, f"{source.stem}.py")
        if path.exists() and not starts_with_mark(path, _HEADER):
            path = path.with_stem(f"{source.stem}_merged")
        is_source = path.exists() and source.exists() and path.samefile(source)
        if self.rank == 0 and not is_source:
            write_text(path, _HEADER + self.cfg.pretty_text)

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict:
        """Without the line that MMEngine prints past the log."""
        with redirect_stdout(io.StringIO()):
            return super().load_checkpoint(*args, **kwargs)
