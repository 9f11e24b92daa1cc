"""The grounder and its parts. Importing this registers them, and those of `debias`."""

from mmvg_curri.models import debias_parts  # noqa: F401
from mmvg_curri.models.backbones import PoolingBackbone, TemporalConvBackbone
from mmvg_curri.models.component_backbone import ComponentBackbone
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.models.heads import (
    TAN2D,
    DRNHead,
    EvidenceHead,
    GroundingHead,
    HeadOutput,
    SCDMHead,
    match_windows,
    real_windows,
)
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
    "AttentionTextEncoder",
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
    "PoolingBackbone",
    "PrecomputedWords",
    "RandomWords",
    "SCDMHead",
    "TAN2D",
    "TemporalConvBackbone",
    "match_windows",
    "real_windows",
]
