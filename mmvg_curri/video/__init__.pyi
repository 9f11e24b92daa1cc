from .extractors import Extractor as Extractor
from .extractors import HuggingFaceExtractor as HuggingFaceExtractor
from .recognizer import MMAction2Extractor as MMAction2Extractor
