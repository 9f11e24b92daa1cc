"""The heads that score sliding windows with their context: CTRL and ACRN."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
from mmvg_curri.models.heads.layers import mlp
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.utils.errors import UserError

_LEAST_IOU, _MOST_OUTSIDE = 0.5, 0.15


class SlidingWindowHead(GroundingHead):
    """Scores each window, and shifts its ends, without being told where it lies.

    In training, one matching window a query is scored against every sentence of the batch, or
    of its chunk.

    Args:
        lengths: Of the windows, as shares of the video.
        overlap: The share of a window that the next of its length overlaps.
        context: How much video is read before a window and after it, as a share.
        offset_weight: Of the mean error of the ends, in shares of the video.
    """

    spans: Tensor
    averages: Tensor

    def __init__(
        self,
        channels: int,
        num_units: int,
        lengths: Sequence[float],
        overlap: float,
        context: float,
        offset_weight: float,
        nms_threshold: float | None,
    ) -> None:
        super().__init__(channels, num_units, nms_threshold)
        if not lengths or not all(0 < x <= 1 for x in [*lengths, 1 - overlap, context]):
            raise UserError("lengths and context are shares above 0, and overlap is below 1")
        self.offset_weight = offset_weight
        sizes = sorted({max(1, round(length * num_units)) for length in lengths})
        spans = [
            (start, start + size)
            for size in sizes
            for start in sorted(
                {*range(0, num_units - size, max(1, round((1 - overlap) * size))), num_units - size}
            )
        ]
        start, end = torch.tensor(spans).T[..., None]
        places, reach = torch.arange(num_units), max(1, round(context * num_units))
        parts = (start - reach, start), (start, end), (end, end + reach)
        masks = torch.stack([(low <= places) & (places < high) for low, high in parts], dim=1)
        masks = torch.where(masks.any(dim=2, keepdim=True), masks, masks[:, 1:2])
        self.register_buffer("spans", torch.tensor(spans) / num_units, persistent=False)
        self.register_buffer("averages", masks / masks.sum(dim=2, keepdim=True), persistent=False)

    @abstractmethod
    def embed(self, slots: Tensor) -> Tensor:
        """From (V, K, 3, C) means before, in and after each window to what `fuse` takes."""

    @abstractmethod
    def fuse(self, windows: Tensor, sentences: Tensor) -> Tensor:
        """(B, K, 3): a score and two offsets for embedded (B, K, ...) windows and (B, C) text."""

    def encode_video(self, units: Tensor) -> Tensor:
        """Each window with its context. A missing neighbour is the window itself."""
        means = self.averages.flatten(0, 1) @ super().encode_video(units)
        return self.embed(means.unflatten(1, (-1, 3)))

    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """(B, K) "logits" and (B, K, 2) "offsets" in shares, with the two sides for the loss."""
        fused = self.fuse(video, text.sentence)
        sides = {"windows": video, "sentence": text.sentence}
        # In tenths of the video, so that the first offsets are small.
        return {"logits": fused[..., 0], "offsets": fused[..., 1:] / 10, **sides}

    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """Each sentence's alignment with the batch's B windows, and its own window's offsets."""
        size, rows = len(windows), torch.arange(len(windows), device=windows.device)
        chosen, wanted = self.training_windows(windows)
        picked = output["windows"][rows, chosen]
        scores = self.fuse(picked.expand(size, *picked.shape), output["sentence"])[..., 0]
        others = (F.softplus(scores) * (rows[:, None] != rows)).sum(dim=1) / size
        positive = (1 + 1 / size) * F.softplus(-output["logits"][rows, chosen])
        error = (self.spans[chosen] + output["offsets"][rows, chosen] - wanted).abs().mean(dim=1)
        return {"loss_align": positive + others, "loss_offset": self.offset_weight * error}

    def training_windows(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) a random window that fits each row's labels, or else the best, and its label."""
        iou, matched = match_windows(self.spans, windows)
        inside = matched[..., 1].minimum(self.spans[:, 1]) - matched[..., 0].maximum(
            self.spans[:, 0]
        )
        fits = (iou > _LEAST_IOU) & (inside > (1 - _MOST_OUTSIDE) * self.spans.diff(dim=1)[:, 0])
        chosen = torch.where(fits, 2 + torch.rand_like(iou), iou).argmax(dim=1)
        return chosen, matched[torch.arange(len(windows)), chosen]

    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """The windows with their offsets."""
        return self.spans.to(output["offsets"]) + output["offsets"], output["logits"].sigmoid()


@MODELS.register_module()
class CTRL(SlidingWindowHead):
    """Gao et al. (ICCV 2017): a window and its context meet the sentence by product and sum."""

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


@MODELS.register_module()
class ACRN(SlidingWindowHead):
    """Liu et al. (SIGIR 2018): the sentence weighs window and context, then an outer product.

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
