"""Errors, files, paths, limits and workarounds. Its exports need no torch."""

from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.paths import cache_path, data_path, find_config

__version__ = "0.2.0"
__all__ = ["UserError", "cache_path", "data_path", "find_config"]
