"""Geometry of moments. It knows nothing of models or files."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.moments.grid import candidate_mask, candidate_spans
    from mmvg_curri.moments.iou import temporal_iou
    from mmvg_curri.moments.nms import temporal_nms
    from mmvg_curri.moments.pooling import span_maximum

__all__ = ["candidate_mask", "candidate_spans", "span_maximum", "temporal_iou", "temporal_nms"]
__getattr__ = on_demand(__name__)
