"""Heads: from a video's units and a query to scored moments."""

from mmvg_curri.models.heads.ablr import ABLR
from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows, real_windows
from mmvg_curri.models.heads.drn import DRNHead
from mmvg_curri.models.heads.evidence import EvidenceHead
from mmvg_curri.models.heads.moment_detr import MomentDETR
from mmvg_curri.models.heads.scdm import SCDMHead
from mmvg_curri.models.heads.sliding import ACRN, CTRL
from mmvg_curri.models.heads.tan2d import TAN2D
from mmvg_curri.models.heads.tsp_prl import TSPPRL
from mmvg_curri.models.heads.vslnet import VSLNet

__all__ = ["GroundingHead", "HeadOutput", "match_windows", "real_windows"]
__all__ += ["ABLR", "ACRN", "CTRL", "DRNHead", "EvidenceHead", "MomentDETR", "SCDMHead", "TAN2D"]
__all__ += ["TSPPRL", "VSLNet"]
