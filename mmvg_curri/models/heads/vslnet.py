"""VSLNet (Zhang et al., ACL 2020)."""

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.debias import sigmoid_loss
from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
from mmvg_curri.models.heads.layers import attend, mlp, units_inside
from mmvg_curri.models.members import FastDropout
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError

_EPSILON, _KERNEL = 1e-6, 7
_HIGHLIGHT_MARGIN, _HIGHLIGHT_POSITIVE = 0.1, 2.0


class FeatureEncoder(nn.Module):
    """Learnt positions, separable convolutions and self-attention, for units and words alike."""

    def __init__(self, channels: int, places: int, blocks: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, FastDropout(dropout)
        self.positions = nn.Parameter(torch.randn(places, channels))
        self.norms = nn.ModuleList(nn.LayerNorm(channels, _EPSILON) for _ in range(blocks + 2))
        self.depthwise = nn.ModuleList(
            nn.Conv1d(channels, channels, _KERNEL, padding="same", groups=channels, bias=False)
            for _ in range(blocks)
        )
        self.pointwise = nn.ModuleList(nn.Linear(channels, channels) for _ in range(blocks))
        self.attention, self.out = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """(B, L, C) to the same. `mask` is (B, L), true on real places."""
        if states.shape[1] > len(self.positions):
            raise UserError(
                f"VSLNet reads up to {len(self.positions)} words, got {states.shape[1]}"
            )
        states = states + self.positions[: states.shape[1]]
        for norm, spread, mix in zip(self.norms, self.depthwise, self.pointwise, strict=False):
            # Masked, unlike the release, so that an answer does not depend on its batch.
            states = states + self.dropout(
                mix(spread((norm(states) * mask[..., None]).mT).mT).relu()
            )
        parts = self.attention(self.dropout(self.norms[-2](states)))
        query, key, value = parts.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        states = states + self.dropout(seen.transpose(1, 2).flatten(2))
        return states + self.dropout(self.out(self.dropout(self.norms[-1](states))))


@MODELS.register_module()
class VSLNet(GroundingHead):
    """Reads the video as a passage and the sentence as a question, and points at a span.

    A highlight score for each unit gates the span predictor. The negatives push that score down,
    since the span's softmax cannot say "nowhere".
    """

    pairs: Tensor

    def __init__(
        self,
        channels: int = 128,
        num_units: int = 128,
        num_blocks: int = 4,
        num_heads: int = 8,
        dropout: float = 0.2,
        highlight_weight: float = 5.0,
        nms_threshold: float | None = 0.45,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if num_heads < 1 or channels % num_heads:
            raise UserError(f"channels={channels} is no multiple of num_heads={num_heads}")
        self.highlight_weight = highlight_weight
        places = max(num_units, limits.MAX_WORDS)
        self.encoder = FeatureEncoder(channels, places, num_blocks, num_heads, dropout)
        self.similarity = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3, channels)))
        self.pool = nn.Linear(channels, 1, bias=False)
        self.attended, self.joined = (
            nn.Linear(4 * channels, channels),
            nn.Linear(2 * channels, channels),
        )
        self.highlight = nn.Linear(channels, 1)
        self.readers = nn.ModuleList(nn.LSTM(channels, channels, batch_first=True) for _ in "se")
        self.pointers = nn.ModuleList(mlp(2 * channels, channels, 1) for _ in "se")
        self.register_buffer("pairs", torch.triu_indices(num_units, num_units).T, persistent=False)

    def encode_video(self, units: Tensor) -> Tensor:
        """(V, N, C) units through the shared encoder."""
        units = super().encode_video(units)
        return self.encoder(units, units.new_ones(units.shape[:2], dtype=torch.bool))

    def candidates(self) -> Tensor:
        """Every span of whole units."""
        return (self.pairs.cpu() + torch.tensor([0, 1])).double() / self.num_units

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, N) logits of "start", "end" and "highlight", and (B, K) "logits" of the spans."""
        words, (of_unit, of_word, of_both) = self.encoder(text.words, text.mask), self.similarity
        scores = (video @ of_unit)[..., None] + (words @ of_word)[:, None]
        scores = scores + (video * of_both) @ words.mT
        told = attend(scores, words, text.mask)
        echoed = attend(scores, scores.softmax(dim=1).mT @ video, text.mask)
        units = self.attended(torch.cat([video, told, video * told, video * echoed], dim=2))
        sentence = attend(self.pool(words).mT, words, text.mask).expand_as(units)
        units = self.joined(torch.cat([units, sentence], dim=2))
        highlight = self.highlight(units)
        states = units = units * highlight.sigmoid()
        ends = []
        for reader, pointer in zip(self.readers, self.pointers, strict=True):
            with torch.autocast(units.device.type, enabled=False):
                states = reader(states.to(self.similarity))[0]
            ends.append(pointer(torch.cat([states, units], dim=2))[..., 0])
        start, end = ends
        logits = start[:, self.pairs[:, 0]] + end[:, self.pairs[:, 1]]
        return {"logits": logits, "start": start, "end": end, "highlight": highlight[..., 0]}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """The cross-entropies of start and end, and the highlight's on the widened label."""
        best = match_windows(self.candidates().to(windows), windows)[0].argmax(dim=1)
        # One softmax over all pairs, reversed ones too, equals one for each end. Written this
        # way, the spans can take a prior.
        first, last = torch.tril_indices(self.num_units, self.num_units, -1, device=best.device)
        every = torch.cat([output["logits"], output["start"][:, first] + output["end"][:, last]], 1)
        margins = _HIGHLIGHT_MARGIN * windows.diff(dim=2) * windows.new_tensor([-1, 1])
        inside = units_inside(windows + margins, self.num_units).to(windows)
        weights = 1 + (_HIGHLIGHT_POSITIVE - 1) * inside
        bce = F.binary_cross_entropy_with_logits(
            output["highlight"], inside, weights, reduction="none"
        )
        return {
            "loss_span": F.cross_entropy(every, best, reduction="none"),
            "loss_highlight": self.highlight_weight * bce.mean(dim=1),
        }

    def negative_loss(self, output: HeadOutput, kind: str) -> Tensor:
        """No unit should be highlighted."""
        return sigmoid_loss(output["highlight"], kind)

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """Each span's probability."""
        return self.candidates().to(output["logits"]), output["logits"].softmax(dim=1)
