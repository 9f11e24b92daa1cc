"""The cross-modal temporal regression localiser (Gao et al., ICCV 2017)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.layers import mlp
from mmvg_curri.models.heads.sliding import SlidingWindowHead


@MODELS.register_module()
class CTRL(SlidingWindowHead):
    """Joins a window with its context, and fuses it with the sentence by product and sum."""

    def __init__(
        self,
        channels: int = 1024,
        num_units: int = 32,
        lengths: Sequence[float] = (0.125, 0.1875, 0.25, 0.375, 0.5),
        overlap: float = 0.8,
        context: float = 0.125,
        offset_weight: float = 5.0,
        nms_threshold: float | None = 0.45,
    ) -> None:
        super().__init__(
            channels, num_units, lengths, overlap, context, offset_weight, nms_threshold
        )
        self.project = nn.Linear(3 * channels, channels)
        self.predict = mlp(4 * channels, channels, 3)

    def embed(self, slots: Tensor) -> Tensor:
        """(V, K, 3, C) to (V, K, C) of length 1."""
        return F.normalize(self.project(slots.flatten(2)), dim=2)

    def fuse(self, windows: Tensor, sentences: Tensor) -> Tensor:
        """(B, K, C) and (B, C) to (B, K, 3)."""
        text = F.normalize(sentences, dim=1)[:, None].expand_as(windows)
        return self.predict(torch.cat([windows * text, windows + text, windows, text], dim=2))
