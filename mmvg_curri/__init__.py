"""Debiased video grounding for MMEngine and MMAction2.

Importing the package is light. Import ``mmvg_curri.register`` to fill the registries.
"""

from mmvg_curri.errors import UserError
from mmvg_curri.paths import find_config

__version__ = "0.1.0"
__all__ = ["UserError", "__version__", "find_config"]
