"""From a checkpoint to answers: one loader, and what asks its model."""

from mmvg_curri.inference.inferencer import Answer, EncodedVideo, GroundingInferencer
from mmvg_curri.inference.loading import load_grounder, predict

__all__ = ["Answer", "EncodedVideo", "GroundingInferencer", "load_grounder", "predict"]
