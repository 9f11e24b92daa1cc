"""A light head whose evidence for a moment does not depend on where the moment lies."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.debias import softmax_loss
from mmvg_curri.debias.decoder import MAX_CANDIDATES
from mmvg_curri.models.component_backbone import CHANGE_REACHES
from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, real_windows
from mmvg_curri.models.members import MemberConv, member_width, uniform
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.utils.errors import UserError

# Cosines are small beside logits. These bring each kind of curve to a useful size at the start.
_MATCH_GAIN, _DIRECT_GAIN, _CHANGE_GAIN = 8, 10, 2
_INSIDE = 2  # The place of that curve, after those of start and end.


@MODELS.register_module()
class EvidenceHead(GroundingHead):
    """Moment (i, j) scores ``start[i] + end[j] + sum(inside[i..j]) / sqrt(length)``.

    The three curves come from the product of each unit and the sentence, through convolutions
    over time. Several small members do this side by side, each under its own softmax over all
    moments, and their evidence is averaged.

    It also reads what `ComponentBackbone` and `AttentionTextEncoder` may append to their
    channels: how much the video changes, and the direct cosine of a clip and the sentence.

    Args:
        channels: Those of all `members` together.
        curves: How many curves a member draws from the product, before the convolutions.
        hidden: The width between its two convolutions.
        target_spread: The deviation, in units, of the Gaussian target around a label.
    """

    pairs: Tensor
    readout: Tensor

    def __init__(
        self,
        channels: int = 256,
        num_units: int = 32,
        members: int = 8,
        curves: int = 8,
        hidden: int = 16,
        target_spread: float = 1.0,
        nms_threshold: float | None = 0.45,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if not 1 <= num_units * (num_units + 1) // 2 <= MAX_CANDIDATES:
            raise UserError(f"EvidenceHead takes 1 to 128 units, got num_units={num_units}")
        if curves < 3 or hidden < 1 or target_spread < 0.25:
            raise UserError("EvidenceHead needs curves from 3, hidden from 1, a spread from 0.25")
        self.members, self.target_spread = members, target_spread
        self.match = uniform(members, curves, member_width(channels, members))
        inputs = curves + len(CHANGE_REACHES) + 1
        self.straight = MemberConv(members, inputs, 3, num_units, kernel=7, gain=0)
        self.bent = nn.Sequential(
            MemberConv(members, inputs, hidden, num_units, kernel=5),
            nn.ReLU(),
            MemberConv(members, hidden, 3, num_units, kernel=5, dilation=2, gain=0.1),
        )
        first, last = pairs = torch.triu_indices(num_units, num_units)
        places = torch.arange(num_units)[:, None]
        inside = ((first <= places) & (places <= last)) / (last - first + 1).sqrt()
        self.register_buffer("pairs", pairs.T, persistent=False)
        readout = torch.cat([places == first, places == last, inside])
        self.register_buffer("readout", readout, persistent=False)

    def encode_video(self, units: Tensor) -> Tensor:
        """The units as they are, with what the backbone appended."""
        super().encode_video(units[..., : self.channels])
        return units

    def candidates(self) -> Tensor:
        """Every span of whole units."""
        return (self.pairs.cpu() + torch.tensor([0, 1])).double() / self.num_units

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, K) "logits", the members' mean, with their (B, M, K) "deviations" from it.

        "best_cosine" is (B,): that of the unit which is most like the sentence.
        """
        # Cut with the channels first, so that the gradient comes back in the backbone's layout.
        rows, channels = len(video), video.permute(2, 0, 1)
        product = channels[: self.channels] * text.sentence.T[: self.channels, :, None]
        # The inside curve starts from the plain cosine.
        plain = torch.arange(self.match.shape[1], device=video.device)[:, None] == _INSIDE
        match = _MATCH_GAIN * (self.match + plain)
        curves = match @ product.reshape(self.members, match.shape[2], -1)
        cues = self._cues(channels[self.channels :].detach(), text.sentence[:, self.channels :])
        curves = curves.unflatten(2, video.shape[:2])
        curves = torch.cat([curves, cues.expand(self.members, -1, -1, -1)], dim=1)
        curves = curves - curves.mean(dim=3, keepdim=True)
        three = curves[:, :3] + self.straight(curves) + self.bent(curves)
        three = three.permute(2, 0, 1, 3).reshape(rows, self.members, -1)
        mean = three.mean(dim=1)
        return {
            "logits": mean @ self.readout,
            "deviations": (three - mean[:, None]) @ self.readout,
            "best_cosine": product.detach().sum(dim=0).amax(dim=1) / self.members,
        }

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """The members' mean cross-entropy against a Gaussian around each label."""
        places = torch.arange(self.num_units, device=windows.device)
        distances = torch.stack([places, places + 1]) - windows[..., None] * self.num_units
        start, end = torch.exp(-((distances / self.target_spread) ** 2) / 2).unbind(dim=2)
        target = (start * real_windows(windows)[..., None]).mT @ end
        target = target[:, self.pairs[:, 0], self.pairs[:, 1]]
        target = target / target.sum(dim=1, keepdim=True)
        log_p = (output["logits"][:, None] + output["deviations"]).log_softmax(dim=2)
        return {"loss_moment": -(log_p @ target[..., None]).mean(dim=(1, 2))}

    def negative_loss(self, output: HeadOutput, kind: str) -> Tensor:
        """Each member's evidence is pulled towards flat."""
        evidence = output["logits"][:, None] + output["deviations"]
        return softmax_loss(evidence.flatten(0, 1), kind).view(-1, self.members).mean(dim=1)

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """Each moment's probability under the members' mean evidence."""
        return self.candidates().to(output["logits"]), output["logits"].softmax(dim=1)

    def presence(self, output: HeadOutput) -> Tensor:
        """The best cosine, from 0 to 1. The softmax is as sure in a video that lacks the moment."""
        return ((1 + output["best_cosine"]) / 2).clamp(1e-6, 1)

    def _cues(self, video: Tensor, words: Tensor) -> Tensor:
        """From the appended (E, B, N) and (B, D) channels to (4, B, N) curves, zero if absent."""
        reaches, width = len(CHANGE_REACHES), words.shape[1]
        if (given := len(video) - width) not in (0, reaches):
            raise UserError(
                f"the backbone appends {len(video)} channels and the text encoder {width}: "
                "keep_clips and keep_words go together, and need features as wide as the words"
            )
        cues = video.new_zeros(reaches + 1, *video.shape[1:])
        cues[:given] = _CHANGE_GAIN * video[:given]
        cues[-1] = _DIRECT_GAIN * (video[given:] * words.T[..., None]).sum(dim=0)
        return cues
