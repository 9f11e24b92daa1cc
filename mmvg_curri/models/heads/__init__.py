"""Heads: from a video's units and a query to scored moments."""

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows, real_windows
from mmvg_curri.models.heads.drn import DRNHead
from mmvg_curri.models.heads.evidence import EvidenceHead
from mmvg_curri.models.heads.scdm import SCDMHead
from mmvg_curri.models.heads.tan2d import TAN2D

__all__ = [
    "DRNHead",
    "EvidenceHead",
    "GroundingHead",
    "HeadOutput",
    "SCDMHead",
    "TAN2D",
    "match_windows",
    "real_windows",
]
