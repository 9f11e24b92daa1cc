"""2D-TAN (Zhang et al., AAAI 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.moments.grid import candidate_mask, candidate_spans, span_maximum
from mmvg_curri.ops import MapContext
from mmvg_curri.utils.errors import UserError


@MODELS.register_module()
class TAN2D(GroundingHead):
    """Scores a map of moments, on which convolutions let each moment see its neighbours.

    Args:
        scales: The number of lengths on each level of the grid; see `candidate_mask`.
        iou_range: The IoUs that become the targets 0 and 1.
        score_bias: The first value of the score's bias. None is torch's default.
        offset_weight: Above 0, each candidate also learns to shift its two boundaries.
        context_path: How the convolutions are computed; see `MapContext`.
        identity_init: Start each convolution near the identity. From torch's own first weights a
            layer damps its input about 60-fold, so a deep stack begins blind.
    """

    mask: Tensor
    spans: Tensor

    def __init__(
        self,
        channels: int = 512,
        num_units: int = 16,
        scales: Sequence[int] = (16,),
        kernel_size: int = 5,
        num_layers: int = 8,
        iou_range: Sequence[float] = (0.5, 1.0),
        nms_threshold: float = 0.45,
        score_bias: float | None = None,
        offset_weight: float = 0.0,
        context_path: str = "auto",
        identity_init: bool = False,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if len(iou_range) != 2 or not iou_range[0] < iou_range[1]:
            raise UserError(f"iou_range must be (low, high), got {iou_range}")
        self.iou_range, self.offset_weight = iou_range, offset_weight
        mask = candidate_mask(num_units, scales)
        self.register_buffer("mask", mask, persistent=False)
        self.register_buffer("spans", candidate_spans(mask), persistent=False)
        self.project = nn.Linear(channels, channels)
        self.context = MapContext(mask, channels, kernel_size, num_layers, context_path)
        self.score = nn.Linear(channels, 1)
        self.offsets = nn.Linear(channels, 2) if offset_weight else None
        if score_bias is not None:
            nn.init.constant_(self.score.bias, score_bias)
        convs: Any = self.context.convs
        for conv in convs if identity_init else []:
            # Each layer divides by the cells in its window.
            conv.weight.data += kernel_size**2 * nn.init.dirac_(torch.empty_like(conv.weight))
            nn.init.zeros_(conv.bias)

    def encode_video(self, units: Tensor) -> Tensor:
        """(V, N, C) units to (V, K, C) moment features."""
        units = super().encode_video(units)
        # Cells lead in memory from here on, which is how the convolutions gather them.
        return self.project(span_maximum(units.transpose(0, 1), self.spans)).transpose(0, 1)

    def candidates(self) -> Tensor | None:
        """The grid, unless offsets free the boundaries from it."""
        return self.spans.double() / self.num_units if self.offsets is None else None

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, K) "logits", and (B, K, 2) "offsets" in units where they are learnt."""
        fused = video.transpose(0, 1) * text.sentence
        scale = torch.linalg.vector_norm(fused, dim=2, keepdim=True).clamp(min=1e-12).reciprocal()
        cells = self.context((fused * scale).transpose(0, 1)).transpose(0, 1)
        output = {"logits": self.score(cells)[..., 0].T}
        if self.offsets is not None:
            output["offsets"] = self.offsets(cells).transpose(0, 1)
        return output

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Cross-entropy against each candidate's scaled IoU with the label."""
        logits = output["logits"]
        candidates = self.spans.to(logits.dtype) / self.num_units
        iou, matched = match_windows(candidates, windows)
        low, high = self.iou_range
        target = ((iou - low) / (high - low)).clamp(0, 1)
        bce = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        losses = {"loss_bce": bce.mean(dim=1)}
        if self.offsets is not None:
            wanted = (matched - candidates) * self.num_units
            error = F.smooth_l1_loss(output["offsets"], wanted, reduction="none").mean(dim=2)
            weighted = (error * target).sum(dim=1) / target.sum(dim=1).clamp(min=1e-6)
            losses["loss_offset"] = self.offset_weight * weighted
        return losses

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The grid, shifted by the offsets where there are any."""
        spans = self.spans.to(output["logits"]) + output.get("offsets", 0)
        return spans / self.num_units, output["logits"].sigmoid()
