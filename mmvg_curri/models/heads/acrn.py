"""The attentive cross-modal retrieval network (Liu et al., SIGIR 2018)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.layers import mlp
from mmvg_curri.models.heads.sliding import SlidingWindowHead
from mmvg_curri.utils.errors import UserError


@MODELS.register_module()
class ACRN(SlidingWindowHead):
    """Lets the sentence weigh a window against its context, and fuses by an outer product.

    Args:
        pooling: How many channels are averaged into each factor of that product.
        window_bias: Added to the attention's logit of the window itself. Without it, a small
            dataset leaves the attention as much on the context, and neighbours score alike.
    """

    def __init__(
        self,
        channels: int = 1024,
        num_units: int = 32,
        lengths: Sequence[float] = (0.125, 0.1875, 0.25, 0.375, 0.5),
        overlap: float = 0.8,
        context: float = 0.125,
        offset_weight: float = 5.0,
        pooling: int = 16,
        hidden: int = 1000,
        nms_threshold: float | None = 0.45,
        window_bias: float = 0.0,
    ) -> None:
        super().__init__(
            channels, num_units, lengths, overlap, context, offset_weight, nms_threshold
        )
        if pooling < 1 or channels % pooling:
            raise UserError(f"channels={channels} is no multiple of pooling={pooling}")
        self.pooling, self.window_bias = pooling, window_bias
        self.project = nn.Linear(channels, channels)
        self.predict = mlp(2 * channels + (channels // pooling) ** 2, hidden, 3)

    def embed(self, slots: Tensor) -> Tensor:
        """(V, K, 3, C) to the same."""
        return self.project(slots)

    def fuse(self, windows: Tensor, sentences: Tensor) -> Tensor:
        """(B, K, 3, C) and (B, C) to (B, K, 3)."""
        scores = (windows.cumsum(dim=2).tanh() * sentences.tanh()[:, None, None]).sum(dim=3)
        scores = scores + self.window_bias * (torch.arange(3, device=scores.device) == 1)
        moment = F.normalize((scores.softmax(dim=2)[..., None] * windows).sum(dim=2), dim=2)
        text = F.normalize(sentences, dim=1)[:, None].expand_as(moment)
        left, right = (side.unflatten(2, (-1, self.pooling)).mean(dim=3) for side in (moment, text))
        outer = (left[..., None] * right[..., None, :]).flatten(2)
        return self.predict(torch.cat([moment, text, outer], dim=2))
