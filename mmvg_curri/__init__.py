"""Debiased video grounding for MMEngine and MMAction2.

Importing the package is light. Import ``mmvg_curri.register`` to fill the registries.
"""

from typing import TYPE_CHECKING, Any

from mmvg_curri.errors import UserError
from mmvg_curri.paths import find_config

if TYPE_CHECKING:
    from mmvg_curri.apis.inferencer import GroundingInferencer

__version__ = "0.1.0"
__all__ = ["GroundingInferencer", "UserError", "__version__", "find_config"]


def __getattr__(name: str) -> Any:
    # On demand, since it imports torch.
    if name == "GroundingInferencer":
        from mmvg_curri.apis.inferencer import GroundingInferencer

        return GroundingInferencer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
