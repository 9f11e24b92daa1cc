"""The dense regression network (Zeng et al., CVPR 2020)."""

import math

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
from mmvg_curri.moments.iou import temporal_iou

_FOCAL_ALPHA, _FOCAL_GAMMA, _MATCH_PRIOR = 0.25, 2.0, 0.01


@MODELS.register_module()
class DRNHead(GroundingHead):
    """Every place of a feature pyramid regresses its distances to the moment's two ends.

    A matching score says whether the place is inside the moment, and an IoU score how good its
    window is. Their geometric mean ranks the windows.

    Args:
        num_levels: Level l, from 0, has `num_units / 2**l` places.
        location_embedding: Tell each unit where in the video it lies, as the paper does.
    """

    centres: Tensor
    strides: Tensor

    def __init__(
        self,
        channels: int = 512,
        num_units: int = 32,
        num_levels: int = 3,
        location_embedding: bool = True,
        nms_threshold: float = 0.45,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        require_halvings(num_units, num_levels - 1)
        levels = range(num_levels)
        self.word_scores = nn.Linear(channels, num_levels, bias=False)
        self.queries = nn.ModuleList(nn.Linear(channels, channels) for _ in levels)
        self.location = nn.Linear(1, channels) if location_embedding else None
        self.down = nn.ModuleList(conv_block(channels, channels, 2 if i else 1) for i in levels)
        self.lateral = nn.ModuleList(nn.Linear(channels, channels) for _ in levels)
        self.match_tower = conv_block(channels, channels)
        self.box_tower = conv_block(channels, channels)
        self.match, self.box = TemporalConv(channels, 1), TemporalConv(channels, 2)
        self.iou = nn.Sequential(
            conv_block(2 * channels, channels // 2), nn.Linear(channels // 2, 1)
        )
        prior = math.log(_MATCH_PRIOR / (1 - _MATCH_PRIOR))
        nn.init.constant_(self.match.get_parameter("conv.bias"), prior)
        places = [(i + 0.5, 2**level) for level in levels for i in range(num_units >> level)]
        index, stride = torch.tensor(places).unbind(dim=1)
        self.register_buffer("centres", index * stride / num_units, persistent=False)
        self.register_buffer("strides", stride / num_units, persistent=False)

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, K) "logits" of the match and "iou_logits", and (B, K, 2) "log_distances"."""
        scores = self.word_scores(text.words * text.sentence[:, None]).transpose(1, 2)
        meanings = attend(scores, text.words, text.mask) + text.sentence[:, None]
        pyramid = []
        for level, (query, down) in enumerate(zip(self.queries, self.down, strict=True)):
            video = video * query(meanings[:, level, None])
            video = F.layer_norm(video, video.shape[2:])
            if level == 0 and self.location is not None:
                video = video + self.location(self.centres[: self.num_units, None])
            video = down(video)
            pyramid.append(video)
        predictions: list[Tensor] = []
        above = None
        for lateral, units in zip(self.lateral[::-1], pyramid[::-1], strict=True):
            units = lateral(units)
            above = units if above is None else units + above.repeat_interleave(2, dim=1)
            match, box = self.match_tower(above), self.box_tower(above)
            iou = self.iou(torch.cat([match, box], dim=2))
            predictions.insert(0, torch.cat([self.match(match), iou, self.box(box)], dim=2))
        joined = torch.cat(predictions, dim=1)
        return {
            "logits": joined[..., 0],
            "iou_logits": joined[..., 1],
            "log_distances": joined[..., 2:],
        }

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Focal loss on the match; on places inside the moment, IoU loss and the IoU's score."""
        cells = self.centres[:, None] + self.strides[:, None] * windows.new_tensor([-0.5, 0.5])
        overlap, matched = match_windows(cells, windows)
        inside = (matched[..., 0] < self.centres) & (self.centres < matched[..., 1])
        # A moment shorter than a unit may hold no centre.
        inside |= overlap == overlap.amax(dim=1, keepdim=True)
        logits = output["logits"]
        bce = F.binary_cross_entropy_with_logits(logits, inside.to(logits), reduction="none")
        wrong = torch.where(inside, -logits, logits).sigmoid()
        focal = torch.where(inside, _FOCAL_ALPHA, 1 - _FOCAL_ALPHA) * wrong**_FOCAL_GAMMA * bce
        iou = temporal_iou(self._windows(output), matched)
        judged = F.binary_cross_entropy_with_logits(
            output["iou_logits"], iou.detach(), reduction="none"
        )
        return {
            "loss_match": focal.sum(dim=1) / (inside.sum(dim=1) + 1),
            "loss_box": masked_mean(-(iou + 1e-4).log(), inside),
            "loss_iou": masked_mean(judged, inside),
        }

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """One window a place."""
        scores = (output["logits"].sigmoid() * output["iou_logits"].sigmoid()).sqrt()
        return self._windows(output), scores

    def _windows(self, output: HeadOutput) -> Tensor:
        # In eighths of the video, so that the first windows are a quarter of it long.
        distances = output["log_distances"].clamp(max=5).exp() / 8
        return self.centres.to(distances)[:, None] + distances * distances.new_tensor([-1, 1])
