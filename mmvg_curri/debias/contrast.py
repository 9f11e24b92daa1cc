"""The batch's other videos as negatives, at no further pass through the model."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmvg_curri.utils.errors import UserError


class InBatchContrast(nn.Module):
    """Each moment must pick its own sentence among the batch's, and each sentence its moment.

    A moment is the mean of the units inside its label, and is compared by cosine. The other
    rows of its own video stay negatives, since their sentences are about other moments.

    Args:
        scale: What the cosines are multiplied by before the softmax.
        members: The channels are this many equal groups, each with a contrast of its own.
    """

    def __init__(self, scale: float = 10.0, members: int = 1) -> None:
        super().__init__()
        if scale <= 0 or members < 1:
            raise UserError(f"scale and members must be above 0, got {scale} and {members}")
        self.scale, self.members = scale, members

    def forward(
        self, units: Tensor, sentences: Tensor, windows: Tensor, lengths: Tensor | None = None
    ) -> Tensor:
        """(B,) costs.

        Args:
            units: (B, N, C) states of the video that have not seen the sentence.
            sentences: (B, C).
            windows: (B, G, 2) labels in shares of the video.
            lengths: (B,) the real units of a padded batch.
        """
        if units.dim() != 3 or sentences.shape != units.shape[::2] or units.shape[2] % self.members:
            raise UserError(
                f"the contrast needs units (B, N, C) and sentences (B, C), with C a multiple of "
                f"members={self.members}; got {tuple(units.shape)} and {tuple(sentences.shape)}"
            )
        count = units.shape[1] if lengths is None else lengths.to(windows.device)[:, None, None]
        edges, places = windows * count, torch.arange(units.shape[1], device=windows.device)
        inside = edges[..., 1:].minimum(places + 1) - edges[..., :1].maximum(places)
        moments = (inside.clamp(min=0).amax(dim=1).to(units)[..., None] * units).sum(dim=1)
        moments, sentences = (
            F.normalize(part.unflatten(1, (self.members, -1)), dim=2).transpose(0, 1)
            for part in (moments, sentences)
        )
        logits = self.scale * (moments @ sentences.mT).to(windows.dtype)
        both = logits.log_softmax(dim=1) + logits.log_softmax(dim=2)
        return -both.diagonal(dim1=1, dim2=2).mean(dim=0) / 2
