"""Feature extractors: from a video file to one vector a clip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.datasets.batch import in_batches
from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.hub import load_pretrained
from mmvg_curri.utils.registries import require_registered
from mmvg_curri.video.decoding import FrameStream, clip_stream

_FRAMES_AT_ONCE = 16


class Extractor(nn.Module, ABC):
    """Encodes `clips_per_second` clips, each of `clip_frames` frames taken at `frame_rate`."""

    _here: Tensor  # Follows the module to its device.

    def __init__(
        self, clips_per_second: float, clip_frames: int = 1, frame_rate: float | None = None
    ) -> None:
        super().__init__()
        if not 0 < clips_per_second <= 240:
            raise UserError(
                f"clips a second must lie above 0 and up to 240, got {clips_per_second}"
            )
        self.clips_per_second, self.clip_frames = clips_per_second, clip_frames
        self.frame_rate = frame_rate or clips_per_second
        self.register_buffer("_here", torch.zeros(0), persistent=False)

    @abstractmethod
    def prepare(self, frame: np.ndarray) -> Tensor:
        """An (H, W, 3) uint8 RGB frame as the (3, h, w) tensor that `forward` takes."""

    @abstractmethod
    def forward(self, clips: Tensor) -> Tensor:
        """(B, clip_frames, 3, h, w) to (B, D)."""

    @torch.no_grad()
    def extract(
        self, path: Path, progress: Callable[[float], object] | None = None
    ) -> tuple[np.ndarray, float]:
        """A video's (T, D) features and its duration in seconds.

        Args:
            progress: Called now and then with the seconds done.
        """
        frames = FrameStream(path, self.frame_rate)
        clips = clip_stream(frames, self.clips_per_second, self.clip_frames, self.prepare)
        features: list[np.ndarray] = []
        for batch in in_batches(clips, max(1, _FRAMES_AT_ONCE // self.clip_frames)):
            stacked = torch.stack([torch.stack(clip) for clip in batch]).to(self._here)
            # A copy, since a small view would pin the large block that it lies in.
            features.extend(self(stacked).float().cpu().numpy().copy())
            if len(features) > limits.MAX_CLIPS:
                raise UserError(f"{path}: past the limit of {limits.MAX_CLIPS:,} clips")
            if progress:
                progress(frames.duration)
        return np.stack(features), frames.duration


def build_extractor(
    settings: Mapping[str, Any], where: str, device: str | None = None
) -> Extractor:
    """The extractor that a store or checkpoint records, ready to run."""
    require_registered({"type": settings.get("type")}, where, [MODELS])
    if not issubclass(MODELS.module_dict[settings["type"]], Extractor):
        raise UserError(f"{where}: {settings['type']} is no extractor")
    options = {name: value for name, value in settings.items() if name != "type"}
    return MODELS.module_dict[settings["type"]](**options).to(device or get_device()).eval()


@MODELS.register_module()
class HuggingFaceExtractor(Extractor):
    """One frame a clip through an image or image-text model, by its name on the hub or folder.

    An image-text model gives its image embedding, an image model its mean last hidden state.
    """

    def __init__(self, name: str, clips_per_second: float = 1.0) -> None:
        super().__init__(clips_per_second)
        self.name = name
        self.processor = load_pretrained("AutoImageProcessor", name)
        self.model = load_pretrained("AutoModel", name).float()
        self._tokenizer: Any = None

    @property
    def reads_text(self) -> bool:
        """Whether it is an image-text model."""
        return hasattr(self.model, "get_text_features")

    def prepare(self, frame: np.ndarray) -> Tensor:
        """As the model's own processor does."""
        pixels = self.processor(frame, input_data_format="channels_last", return_tensors="pt")
        return pixels["pixel_values"][0]

    def forward(self, clips: Tensor) -> Tensor:
        """(B, 1, 3, h, w) to (B, D)."""
        if self.reads_text:
            return self.model.get_image_features(pixel_values=clips[:, 0]).pooler_output
        # Not the pooler, which a classifier's checkpoint leaves at random weights.
        states = self.model(pixel_values=clips[:, 0]).last_hidden_state
        return states.mean(dim=(2, 3)) if states.dim() == 4 else states.mean(dim=1)

    @torch.no_grad()
    def encode_text(self, sentence: str) -> np.ndarray:
        """An image-text model's (D,) embedding of a sentence."""
        self._tokenizer = self._tokenizer or load_pretrained("AutoTokenizer", self.name)
        most = self.model.config.text_config.max_position_embeddings
        # SigLIP pools the last position, so it needs the padding that it was trained with.
        tokens = self._tokenizer(
            [sentence], padding="max_length", max_length=most, return_tensors="pt"
        )
        if tokens["input_ids"].shape[1] > most:
            raise UserError(f"{self.name} reads up to {most} tokens; shorten the sentence")
        return (
            self.model.get_text_features(**tokens.to(self._here.device))
            .pooler_output[0]
            .cpu()
            .numpy()
        )
