"""What CTRL and ACRN share: sliding windows with their context, and a loss over all pairs."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvg_curri.models.heads.base import GroundingHead, HeadOutput, match_windows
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
        own = (1 + 1 / size) * F.softplus(-output["logits"][rows, chosen])
        error = (self.spans[chosen] + output["offsets"][rows, chosen] - wanted).abs().mean(dim=1)
        return {"loss_align": own + others, "loss_offset": self.offset_weight * error}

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
