"""Decoding videos, and extracting their features."""

from mmvg_curri.video.extractors import Extractor, HuggingFaceExtractor
from mmvg_curri.video.recognizer import MMAction2Extractor

__all__ = ["Extractor", "HuggingFaceExtractor", "MMAction2Extractor"]
