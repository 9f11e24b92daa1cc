"""The grounder and its parts. Importing this registers them, and those of `debias`."""

from mmvg_curri.models import debias_parts  # noqa: F401
from mmvg_curri.models.backbones import PoolingBackbone, TemporalConvBackbone
from mmvg_curri.models.component_backbone import ComponentBackbone
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.models.heads import (
    ABLR,
    ACRN,
    CTRL,
    TAN2D,
    TSPPRL,
    DRNHead,
    EvidenceHead,
    GroundingHead,
    HeadOutput,
    MomentDETR,
    SCDMHead,
    VSLNet,
    match_windows,
    real_windows,
)
from mmvg_curri.models.projection import ProjectionBackbone, ProjectionTextEncoder
from mmvg_curri.models.text import (
    AttentionTextEncoder,
    EncodedText,
    GloVeWords,
    HuggingFaceWords,
    LSTMTextEncoder,
    PrecomputedWords,
    RandomWords,
)

__all__ = [
    "ABLR",
    "ACRN",
    "AttentionTextEncoder",
    "CTRL",
    "ComponentBackbone",
    "DRNHead",
    "EncodedText",
    "EvidenceHead",
    "GloVeWords",
    "Grounder",
    "GroundingHead",
    "HeadOutput",
    "HuggingFaceWords",
    "LSTMTextEncoder",
    "MomentDETR",
    "PoolingBackbone",
    "PrecomputedWords",
    "ProjectionBackbone",
    "ProjectionTextEncoder",
    "RandomWords",
    "SCDMHead",
    "TAN2D",
    "TSPPRL",
    "TemporalConvBackbone",
    "VSLNet",
    "match_windows",
    "real_windows",
]
