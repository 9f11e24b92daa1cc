"""Tables, pictures and reports."""

from mmvg_curri.visualization.plots import timeline

__all__ = ["timeline"]
