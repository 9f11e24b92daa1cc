"""Decoding videos, and extracting their features."""

from typing import TYPE_CHECKING

from mmvg_curri.utils.exports import on_demand

if TYPE_CHECKING:
    from mmvg_curri.video.extractors import Extractor
    from mmvg_curri.video.hugging_face import HuggingFaceExtractor
    from mmvg_curri.video.recognizer import MMAction2Extractor

__all__ = ["Extractor", "HuggingFaceExtractor", "MMAction2Extractor"]
__getattr__ = on_demand(__name__)
