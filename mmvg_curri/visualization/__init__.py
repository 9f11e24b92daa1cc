"""Tables, pictures and reports."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.visualization.plots import timeline

__all__ = ["timeline"]
__getattr__ = on_demand(__name__)
