"""MMEngine's runner as our commands use it: brief, and careful with the work folder."""

import io
import logging
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from mmengine.logging import MMLogger
from mmengine.runner import LogProcessor, Runner

from mmvg_curri.engine.terminal import BriefLogProcessor, TerminalFormatter
from mmvg_curri.utils.files import starts_with_mark, write_text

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
