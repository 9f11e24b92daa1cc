"""Debiased video grounding for MMEngine and MMAction2.

Importing the package is light. Import ``mmvg_curri.register`` to fill the registries.
"""

from typing import TYPE_CHECKING

from mmvg_curri.utils import UserError, find_config
from mmvg_curri.utils.exports import on_demand
from mmvg_curri.utils.former_paths import keep_former_paths

if TYPE_CHECKING:
    from mmvg_curri.apis.inferencer import GroundingInferencer

__version__ = "0.1.0"
__all__ = ["GroundingInferencer", "UserError", "__version__", "find_config"]
__getattr__ = on_demand(__name__)

keep_former_paths()
