"""Attention-based location regression (Yuan et al., AAAI 2019)."""

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.debias import softmax_loss
from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
from mmvg_curri.models.heads.layers import attend, masked_mean, units_inside
from mmvg_curri.models.members import FastDropout
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.utils.errors import UserError

_REGRESSOR_WIDTH = 64


class GuidedAttention(nn.Module):
    """Scores each place of a sequence under a guide."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.states = nn.Linear(channels, channels)
        self.guide = nn.Linear(channels, channels, bias=False)
        self.score = nn.Linear(channels, 1, bias=False)

    def forward(self, states: Tensor, guide: Tensor) -> Tensor:
        """(B, L, C) and (B, 1, C) to (B, 1, L) logits."""
        return self.score((self.states(states) + self.guide(guide)).tanh()).mT


@MODELS.register_module()
class ABLR(GroundingHead):
    """Video and sentence attend to each other in turns, and one window is regressed from that.

    The negatives pull its last attention over the video towards flat.

    Args:
        variant: "AW" regresses from that attention's weights, "AF" from the attended features.
        attention_weight: Against a regression loss that is a mean over the batch.
    """

    most_answers = 1

    def __init__(
        self,
        channels: int = 256,
        num_units: int = 128,
        variant: str = "AW",
        dropout: float = 0.5,
        attention_weight: float = 0.05,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold=None)
        if variant not in ("AW", "AF"):
            raise UserError(f"variant must be 'AW' or 'AF', got {variant!r}")
        self.variant, self.attention_weight = variant, attention_weight
        self.reader = nn.LSTM(channels, channels, batch_first=True, bidirectional=True)
        self.units, self.words = (
            nn.Sequential(FastDropout(dropout), nn.Linear(width, channels), nn.ReLU())
            for width in (2 * channels, channels)
        )
        self.on_units, self.on_words = GuidedAttention(channels), GuidedAttention(channels)
        self.features = nn.Linear(2 * channels, channels) if variant == "AF" else None
        self.hidden = nn.Linear(num_units if variant == "AW" else channels, _REGRESSOR_WIDTH)
        self.ends = nn.Linear(_REGRESSOR_WIDTH, 2)
        # An end that started below 0 would get no gradient through its ReLU.
        self.ends.bias.data = torch.tensor([0.3, 0.7])

    def encode_video(self, units: Tensor) -> Tensor:
        """(V, N, C) units through a two-way LSTM."""
        with torch.autocast(units.device.type, enabled=False):
            states = self.reader(super().encode_video(units).to(self.ends.weight))[0]
        return self.units(states)

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """The (B, 1, 2) "window" in shares, and the (B, N) logits of the last "attention"."""
        words = self.words(text.words)
        mean = attend(torch.zeros_like(words[:, None, :, 0]), words, text.mask)
        # The sentence's vector stays in the graph, since distributed training expects that.
        mean = mean + 0 * text.sentence[:, None, :1].to(mean)
        seen = self.on_units(video, mean).softmax(dim=2) @ video
        read = attend(self.on_words(words, seen), words, text.mask)
        attention = self.on_units(video, read)
        summary = attention.softmax(dim=2)
        if self.features is not None:
            summary = self.features(torch.cat([summary @ video, read], dim=2)).relu()
        return {"window": self.ends(self.hidden(summary)).relu(), "attention": attention[:, 0]}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Smooth L1 of both ends to the nearest label, and the attention's cross-entropy."""
        label = match_windows(output["window"].detach(), windows)[1]
        error = F.smooth_l1_loss(output["window"], label, reduction="none").sum(dim=(1, 2))
        inside = units_inside(label, self.num_units)
        spread = masked_mean(-output["attention"].log_softmax(dim=1), inside)
        return {"loss_regression": error, "loss_attention": self.attention_weight * spread}

    def negative_loss(self, output: HeadOutput, kind: str) -> Tensor:
        """Nothing should stand out. It has the weight of the attention's own loss."""
        return self.attention_weight * softmax_loss(output["attention"], kind)

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The one window, scored by the share of the attention that falls inside it."""
        inside = units_inside(output["window"], self.num_units)
        return output["window"], (output["attention"].softmax(dim=1) * inside).sum(1, keepdim=True)
