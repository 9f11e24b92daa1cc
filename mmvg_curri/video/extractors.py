"""Feature extractors: from a video file to one vector a clip."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.datasets.batch import in_batches
from mmvg_curri.utils import limits
from mmvg_curri.utils.devices import usable_device
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.registries import require_registered
from mmvg_curri.video.decoding import FrameStream, clip_stream

FRAMES_AT_ONCE = 16


def clips_at_once(clip_frames: int) -> int:
    """How many clips of that many frames go through the model in one batch."""
    return max(1, FRAMES_AT_ONCE // clip_frames)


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
    def try_out(self, name: str) -> None:
        """Encode one clip, so that a model which needs other inputs is refused in one line."""
        try:
            frame = self.prepare(np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8))
            self(torch.stack([frame] * self.clip_frames)[None].to(self._here))
        except UserError:
            raise
        except Exception as error:  # Another's model can fail in any way.
            raise UserError(f"{name}: cannot serve as an extractor: {first_line(error)}") from error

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
        batches = in_batches(clips, clips_at_once(self.clip_frames))

        @torch.no_grad()  # Each thread has its own grad mode.
        def take() -> tuple[list[Any], float]:
            """The next batch, empty at the end, and the seconds decoded with it."""
            return next(batches, []), frames.duration

        features: list[np.ndarray] = []
        # The next batch is decoded while the model works on this one.
        with ThreadPoolExecutor(1) as decoder:
            batch, seconds = take()
            while batch:
                coming = decoder.submit(take)
                stacked = torch.stack([torch.stack(clip) for clip in batch]).to(self._here)
                # A copy, since a small view would pin the large block that it lies in.
                features.extend(self(stacked).float().cpu().numpy().copy())
                if len(features) > limits.MAX_CLIPS:
                    raise UserError(f"{path}: past the limit of {limits.MAX_CLIPS:,} clips")
                if progress:
                    progress(seconds)
                batch, seconds = coming.result()
        return np.stack(features), frames.duration


def build_extractor(
    settings: Mapping[str, Any], where: str, device: str | None = None
) -> Extractor:
    """The extractor that a store or checkpoint records, ready to run."""
    require_registered({"type": settings.get("type")}, where, [MODELS])
    if not issubclass(MODELS.module_dict[settings["type"]], Extractor):
        raise UserError(f"{where}: {settings['type']} is no extractor")
    options = {name: value for name, value in settings.items() if name != "type"}
    extractor = MODELS.module_dict[settings["type"]](**options).to(usable_device(device)).eval()
    extractor.try_out(where)
    return extractor


def __getattr__(name: str) -> Any:
    # Its home in release 0.1.0.
    if name != "HuggingFaceExtractor":
        raise AttributeError(name)
    return import_module("mmvg_curri.video.hugging_face").HuggingFaceExtractor
