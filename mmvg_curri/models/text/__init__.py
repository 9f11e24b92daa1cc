"""Text encoders and the sources of their word vectors."""

from mmvg_curri.models.text.attention import AttentionTextEncoder
from mmvg_curri.models.text.encoder import EncodedText, LSTMTextEncoder
from mmvg_curri.models.text.pretrained import HuggingFaceWords, PrecomputedWords
from mmvg_curri.models.text.vocabulary import GloVeWords, RandomWords

__all__ = [
    "AttentionTextEncoder",
    "EncodedText",
    "GloVeWords",
    "HuggingFaceWords",
    "LSTMTextEncoder",
    "PrecomputedWords",
    "RandomWords",
]
