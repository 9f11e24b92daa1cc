"""Moment-DETR (Lei et al., NeurIPS 2021)."""

import math

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, real_windows
from mmvg_curri.models.heads.layers import mlp, units_inside
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.moments.iou import signed_iou
from mmvg_curri.utils.errors import UserError

_BACKGROUND_WEIGHT, _SALIENCY_MARGIN = 0.1, 0.2


class EncoderLayer(nn.TransformerEncoderLayer):
    """Torch's post-norm layer, with positions added to its queries and keys."""

    def encode(self, states: Tensor, positions: Tensor, padding: Tensor) -> Tensor:
        """(B, L, C) to the same. `padding` is (B, L) bool."""
        placed = states + positions
        seen = self.self_attn(placed, placed, states, padding, need_weights=False)[0]
        states = self.norm1(states + self.dropout1(seen))
        return self.norm2(states + self._ff_block(states))


class DecoderLayer(nn.TransformerDecoderLayer):
    """Torch's post-norm layer, with positions added to its queries and keys."""

    def decode(
        self, states: Tensor, queries: Tensor, memory: Tensor, positions: Tensor, padding: Tensor
    ) -> Tensor:
        """(B, Q, C) `states` at (Q, C) `queries` read the (B, L, C) `memory` at its `positions`."""
        placed = states + queries
        seen = self.self_attn(placed, placed, states, need_weights=False)[0]
        states = self.norm1(states + self.dropout1(seen))
        keys = memory + positions
        seen = self.multihead_attn(states + queries, keys, memory, padding, need_weights=False)[0]
        states = self.norm2(states + self.dropout2(seen))
        return self.norm3(states + self._ff_block(states))


@MODELS.register_module()
class MomentDETR(GroundingHead):
    """A transformer over units and words, from which learnt queries each read one window.

    Its "logits" are those of moment against background, which the negatives push down.

    Args:
        num_layers: Of the encoder, and of the decoder.
        span_weight, giou_weight, class_weight: In the matching and in the loss.
        num_pairs: How many pairs of units the saliency compares. More make its loss less noisy.
    """

    positions: Tensor

    def __init__(
        self,
        channels: int = 256,
        num_units: int = 32,
        num_queries: int = 10,
        num_layers: int = 2,
        num_heads: int = 8,
        feedforward: int = 1024,
        dropout: float = 0.1,
        span_weight: float = 10.0,
        giou_weight: float = 1.0,
        class_weight: float = 4.0,
        saliency_weight: float = 1.0,
        nms_threshold: float | None = None,
        num_pairs: int = 2,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if min(num_heads, num_layers, num_queries) < 1 or channels % math.lcm(2, num_heads):
            raise UserError(
                f"MomentDETR needs layers, queries, and even channels that its heads divide; got "
                f"{num_layers}, {num_queries}, {channels} and {num_heads}"
            )
        if num_pairs < 1:
            raise UserError(f"MomentDETR needs num_pairs from 1, got {num_pairs}")
        self.span_weight, self.giou_weight, self.num_pairs = span_weight, giou_weight, num_pairs
        self.class_weight, self.saliency_weight = class_weight, saliency_weight
        shape = channels, num_heads, feedforward, dropout
        self.encoder, self.decoder = (
            nn.ModuleList(layer(*shape, batch_first=True) for _ in range(num_layers))
            for layer in (EncoderLayer, DecoderLayer)
        )
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)
        self.norm = nn.LayerNorm(channels)
        self.queries = nn.Parameter(torch.randn(num_queries, channels))
        self.classes, self.saliency = nn.Linear(channels, 2), nn.Linear(channels, 1)
        self.spans = mlp(channels, channels, channels, 2)
        angles = 2 * math.pi * torch.arange(1, num_units + 1)[:, None] / (num_units + 1e-6)
        angles = angles / 10_000 ** (torch.arange(0, channels, 2) / channels)
        positions = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """The last layer's `_read`, the others' in "aux_outputs", and (B, N) "saliency"."""
        memory = torch.cat([video, text.words.to(video)], dim=1)
        padding = F.pad(~text.mask, (self.num_units, 0))
        positions = F.pad(self.positions, (0, 0, 0, text.mask.shape[1]))
        for layer in self.encoder:
            memory = layer.encode(memory, positions, padding)  # type: ignore[operator]
        states, layers = memory.new_zeros(len(video), *self.queries.shape), []
        for layer in self.decoder:
            states = layer.decode(states, self.queries, memory, positions, padding)  # type: ignore[operator]
            layers.append(self._read(self.norm(states)))
        saliency = self.saliency(memory[:, : self.num_units])[..., 0]
        return {**layers[-1], "aux_outputs": layers[:-1], "saliency": saliency}

    def _read(self, states: Tensor) -> HeadOutput:
        """(B, Q, 2) "classes" and "centre_width", and (B, Q) "logits"."""
        classes, spans = self.classes(states), self.spans(states).sigmoid()
        logits = classes[..., 0] - classes[..., 1]
        return {"classes": classes, "logits": logits, "centre_width": spans}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Each layer's matched losses, the earlier layers' numbered from 0, and the saliency."""
        terms = self._matched_losses(output, windows)
        for index, layer in enumerate(output["aux_outputs"]):
            layer_losses = self._matched_losses(layer, windows)
            terms |= {f"{name}_{index}": values for name, values in layer_losses.items()}
        inside, outside = self.saliency_pairs(windows)
        lead = output["saliency"].gather(1, inside) - output["saliency"].gather(1, outside)
        hinge = (_SALIENCY_MARGIN - lead).clamp(min=0) * (inside != outside)
        return {**terms, "loss_saliency": self.saliency_weight * 2 * hinge.mean(dim=1)}

    def saliency_pairs(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(B, num_pairs) units inside the labels, and outside; the same where none is outside."""
        inside = units_inside(windows, self.num_units)
        whole = inside.all(dim=1, keepdim=True)
        first, second = (
            torch.multinomial(side.float(), self.num_pairs, replacement=True)
            for side in (inside, ~inside | whole)
        )
        return first, torch.where(whole, first, second)

    def _matched_losses(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        spans, logits = output["centre_width"][:, :, None], output["logits"]
        labels = torch.stack([windows.mean(dim=2), windows.diff(dim=2)[..., 0]], dim=2)
        distance = (spans - labels[:, None]).abs().sum(dim=3)
        giou = signed_iou(_windows(spans), windows[:, None])
        cost = self.span_weight * distance - self.giou_weight * giou
        matched = _match(cost - self.class_weight * logits.sigmoid()[..., None], windows)
        # The release averages over the batch's pairs, so a row with more labels counts more.
        per_pair = matched * len(windows) / matched.sum()
        found = matched.any(dim=2)
        label = torch.where(found, F.softplus(-logits), _BACKGROUND_WEIGHT * F.softplus(logits))
        return {
            "loss_span": self.span_weight * (distance * per_pair).sum(dim=(1, 2)) / 2,
            "loss_giou": self.giou_weight * ((1 - giou) * per_pair).sum(dim=(1, 2)),
            "loss_label": self.class_weight * label.mean(dim=1),
        }

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """One window a query, with its probability of being a moment."""
        return _windows(output["centre_width"]), output["logits"].sigmoid()


def _windows(centre_width: Tensor) -> Tensor:
    return centre_width[..., :1] + centre_width[..., 1:] * centre_width.new_tensor([-0.5, 0.5])


def _match(cost: Tensor, windows: Tensor) -> Tensor:
    """(B, Q, G) bool: the cheapest assignment of a query to each real label."""
    matched = torch.zeros(cost.shape, dtype=torch.bool)
    # NaN is left for the loss to report.
    costs, real = cost.detach().nan_to_num().cpu().numpy(), real_windows(windows).cpu().numpy()
    for matches, table, labels in zip(matched.numpy(), costs, real, strict=True):
        queries, columns = linear_sum_assignment(table[:, labels])
        matches[queries, labels.nonzero()[0][columns]] = True
    return matched.to(cost.device)
