from .grid import candidate_mask as candidate_mask
from .grid import candidate_spans as candidate_spans
from .grid import span_maximum as span_maximum
from .iou import temporal_iou as temporal_iou
from .nms import temporal_nms as temporal_nms
