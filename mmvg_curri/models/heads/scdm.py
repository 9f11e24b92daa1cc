"""Semantic conditioned dynamic modulation (Yuan et al., NeurIPS 2019)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
from mmvg_curri.models.heads.layers import (
    TemporalConv,
    attend,
    conv_block,
    masked_mean,
    require_halvings,
)
from mmvg_curri.models.text.encoder import EncodedText


class ModulatedConv(nn.Module):
    """Each unit attends to the words, which scale and shift it before a convolution."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.from_units = nn.Linear(channels, channels // 2)
        self.from_words = nn.Linear(channels, channels // 2, bias=False)
        self.attention = nn.Linear(channels // 2, 1, bias=False)
        self.modulation = nn.Linear(channels, 2 * channels)
        self.conv = TemporalConv(channels, channels, stride)

    def forward(self, units: Tensor, text: EncodedText) -> Tensor:
        """(B, T, C) to (B, T / stride, C)."""
        pairs = self.from_units(units)[:, :, None] + self.from_words(text.words)[:, None]
        meaning = attend(self.attention(pairs.tanh())[..., 0], text.words, text.mask)
        scale, shift = self.modulation(meaning).tanh().chunk(2, dim=2)
        return self.conv(((1 + scale) * F.layer_norm(units, units.shape[2:]) + shift).relu())


@MODELS.register_module()
class SCDMHead(GroundingHead):
    """A pyramid of convolutions that the sentence modulates, scoring anchors with offsets.

    Args:
        num_levels: Level l, from 1, has `num_units / 2**l` places.
        ratios: The widths of a place's anchors, as shares of the place's own width.
        positive_iou: Anchors above this IoU learn their offsets.
    """

    anchors: Tensor

    def __init__(
        self,
        channels: int = 512,
        num_units: int = 32,
        num_levels: int = 5,
        ratios: Sequence[float] = (0.25, 0.5, 0.75, 1.0),
        positive_iou: float = 0.5,
        offset_weight: float = 1.0,
        nms_threshold: float = 0.45,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        require_halvings(num_units, num_levels)
        self.positive_iou, self.offset_weight = positive_iou, offset_weight
        self.fuse = nn.Linear(3 * channels, channels)
        self.stem = ModulatedConv(channels, stride=1)
        self.levels = nn.ModuleList(ModulatedConv(channels, stride=2) for _ in range(num_levels))
        self.predict = nn.Sequential(
            conv_block(channels, channels), nn.Linear(channels, 3 * len(ratios))
        )
        places = [num_units >> level for level in range(1, num_levels + 1)]
        anchors = [((i + 0.5) / n, ratio / n) for n in places for i in range(n) for ratio in ratios]
        self.register_buffer("anchors", torch.tensor(anchors), persistent=False)

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, K) "logits" of the overlap, and (B, K, 2) "offsets" of centre and log width."""
        sentence = text.sentence[:, None].expand_as(video)
        product = F.layer_norm(video * sentence, video.shape[2:])
        units = self.fuse(torch.cat([video, sentence, product], dim=2)).relu()
        units = self.stem(units, text)
        predictions = []
        for level in self.levels:
            units = level(units, text)
            predictions.append(self.predict(units).reshape(len(units), -1, 3))
        joined = torch.cat(predictions, dim=1)
        return {"logits": joined[..., 0], "offsets": joined[..., 1:]}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Cross-entropy to the IoU, with positives and the rest weighted alike, and offsets."""
        centre, width = self.anchors.unbind(dim=1)
        iou, matched = match_windows(_windows(centre, width), windows)
        # The best anchor too, since a moment can fall between those of the pyramid.
        positive = (iou > self.positive_iou) | (iou == iou.amax(dim=1, keepdim=True))
        bce = F.binary_cross_entropy_with_logits(output["logits"], iou, reduction="none")
        shift = (matched.mean(dim=2) - centre) / width
        stretch = ((matched[..., 1] - matched[..., 0]).clamp(min=1e-6) / width).log()
        wanted = torch.stack([shift, stretch], dim=2)
        error = F.smooth_l1_loss(output["offsets"], wanted, reduction="none", beta=0.1).sum(dim=2)
        return {
            "loss_overlap": masked_mean(bce, positive) + masked_mean(bce, ~positive),
            "loss_offset": self.offset_weight * masked_mean(error, positive),
        }

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The anchors, shifted and stretched."""
        shift, stretch = output["offsets"].unbind(dim=2)
        centre, width = self.anchors.to(shift).unbind(dim=1)
        return _windows(centre + shift * width, width * stretch.exp()), output["logits"].sigmoid()


def _windows(centre: Tensor, width: Tensor) -> Tensor:
    return torch.stack([centre - width / 2, centre + width / 2], dim=-1)
