"""Features from a Hugging Face image or video model."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor

from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.hub import load_pretrained, revision_of
from mmvg_curri.video.extractors import Extractor

# Every fourth frame of 30 a second, as video models are usually trained on Kinetics.
_VIDEO_FRAME_RATE = 7.5


def model_settings(name: str, revision: str | None = None) -> dict[str, Any]:
    """What a store records of a model, by default at its present revision."""
    name = str(Path(name).absolute()) if Path(name).is_dir() else name
    return {"type": "HuggingFaceExtractor", "name": name, "revision": revision or revision_of(name)}


@MODELS.register_module()
class HuggingFaceExtractor(Extractor):
    """An image or video model, by its name on the hub or its folder.

    A model that also reads text gives its embedding, and any other its mean last hidden state.
    An image model sees each clip's middle frame.

    Args:
        revision: A commit on the hub, or the recorded checksum of a folder's weights.
    """

    def __init__(
        self, name: str, clips_per_second: float = 1.0, revision: str | None = None
    ) -> None:
        model = load_pretrained("AutoModel", name, revision).float()
        frames = getattr(getattr(model.config, "vision_config", model.config), "num_frames", 0)
        super().__init__(clips_per_second, frames or 1, _VIDEO_FRAME_RATE if frames else None)
        self.name, self.revision, self.model, self.takes_clips = name, revision, model, bool(frames)
        self.processor = load_pretrained("AutoImageProcessor", name, revision)

    @property
    def reads_text(self) -> bool:
        """Whether it embeds sentences too."""
        return hasattr(self.model, "get_text_features")

    def prepare(self, frame: np.ndarray) -> Tensor:
        """As the model's own processor does."""
        inputs = self.processor(frame, input_data_format="channels_last", return_tensors="pt")
        if inputs["pixel_values"].dim() < 4:
            raise UserError(
                f"{self.name}: takes patches with {', '.join(list(inputs)[1:])}, and we pass whole "
                "frames; choose a model of fixed resolution"
            )
        # A video model's processor takes the frame for a video.
        return inputs["pixel_values"].flatten(0, -4)[0]

    def forward(self, clips: Tensor) -> Tensor:
        """(B, clip_frames, 3, h, w) to (B, D)."""
        pixels = clips if self.takes_clips else clips[:, 0]
        if self.reads_text:
            kind = "video" if self.takes_clips else "image"
            return getattr(self.model, f"get_{kind}_features")(pixel_values=pixels).pooler_output
        # Not the pooler, which a classifier's checkpoint leaves at random weights.
        states = self.model(pixel_values=pixels).last_hidden_state
        return states.mean(dim=(2, 3)) if states.dim() == 4 else states.mean(dim=1)

    @torch.no_grad()
    def encode_text(self, sentence: str) -> np.ndarray:
        """The (D,) embedding of a sentence, from a model that `reads_text`."""
        most = self.model.config.text_config.max_position_embeddings
        # SigLIP pools the last position, so it needs the padding that it was trained with.
        tokens = self._tokenizer(
            [sentence], padding="max_length", max_length=most, return_tensors="pt"
        )
        if tokens["input_ids"].shape[1] > most:
            raise UserError(f"{self.name} reads up to {most} tokens; shorten the sentence")
        embedded = self.model.get_text_features(**tokens.to(self._here.device))
        return embedded.pooler_output[0].cpu().numpy()

    @cached_property
    def _tokenizer(self) -> Any:
        return load_pretrained("AutoTokenizer", self.name, self.revision)
