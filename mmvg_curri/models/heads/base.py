"""What the grounder asks of a head. docs/extending.md gives the whole contract."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from mmengine.utils import apply_to
from torch import Tensor, nn

from mmvg_curri.debias import sigmoid_loss
from mmvg_curri.models.text.encoder import EncodedText
from mmvg_curri.moments.iou import temporal_iou
from mmvg_curri.utils.errors import UserError

# Tensors with one row a video-query pair, alone or in lists and dicts, and plain values.
# "logits" is (B, K): a confidence a candidate.
HeadOutput = dict[str, Any]


class GroundingHead(nn.Module, ABC):
    """Scores candidate moments.

    Rows must not affect each other (no batch norm): true and negative videos share a forward
    pass, and a step may be split into chunks.

    Args:
        nms_threshold: A moment is dropped if its IoU with a better one is above this. None
            turns NMS off.

    Attributes:
        most_answers: Set by a head that can give only so many, so that no higher rank is scored.
    """

    most_answers: int | None = None

    def __init__(self, channels: int, num_units: int, nms_threshold: float | None) -> None:
        super().__init__()
        self.channels, self.num_units, self.nms_threshold = channels, num_units, nms_threshold

    def encode_video(self, units: Tensor) -> Tensor:
        """The work on (V, N, C) units that needs no query, done once for all a video's queries."""
        if units.shape[1:] != (self.num_units, self.channels):
            raise UserError(
                f"the backbone gives (units, channels) = {tuple(units.shape[1:])}, but the head "
                f"has num_units={self.num_units} and channels={self.channels}"
                + "; set model.backbone.keep_changes and keep_clips to False, if it has them"
                * (units.shape[2] > self.channels)
            )
        return units

    def candidates(self) -> Tensor | None:
        """The (K, 2) windows that are its only possible answers, or None if it regresses them."""
        return None

    @abstractmethod
    def forward(self, video: Tensor, text: EncodedText) -> HeadOutput:
        """Score B pairs, from rows of `encode_video` and their queries."""

    @abstractmethod
    def loss(self, output: HeadOutput, windows: Tensor) -> dict[str, Tensor]:
        """(B,) values for each ``loss_*`` term, given (B, G, 2) labels in shares of the video.

        A row with fewer than G labels repeats its first; `real_windows` tells them apart.
        """

    def negative_loss(self, output: HeadOutput, kind: str) -> Tensor:
        """(M,) what it costs to find something in M negative videos. `kind` is "l1" or "bce".

        This suits "logits" that go through a sigmoid. A softmax head uses `softmax_loss`.
        """
        if not isinstance(output.get("logits"), Tensor):
            raise UserError(
                f"{type(self).__name__}: the negatives need a (B, K) tensor 'logits' in its "
                f"output, which has {list(output)}, or a negative_loss method of its own"
            )
        return sigmoid_loss(output["logits"], kind)

    @abstractmethod
    def decode(self, output: HeadOutput) -> tuple[Tensor, Tensor]:
        """(B, K, 2) or shared (K, 2) windows in shares of the video, and (B, K) scores in 0..1.

        The floats of `output` come in float64.
        """

    def presence(self, output: HeadOutput) -> Tensor | None:
        """(B,) from above 0 to 1: how sure it is that the video holds the moment at all.

        A head whose scores only rank a video's moments may give this. They are then scaled so
        that the best one equals it.
        """
        return None


def map_output(output: HeadOutput, change: Callable[[Tensor], Any]) -> HeadOutput:
    """`output` with `change` applied to each tensor, however deep in lists and dicts."""
    return apply_to(output, lambda value: isinstance(value, Tensor), change)


def in_float64(output: HeadOutput) -> HeadOutput:
    """`output` as a head's `decode` takes it. Integers and masks keep their type."""
    return map_output(output, lambda t: t.detach().double() if t.is_floating_point() else t)


def real_windows(windows: Tensor) -> Tensor:
    """(B, G) bool: which of a batch's (B, G, 2) labels are no padding."""
    real = (windows != windows[:, :1]).any(dim=2)
    real[:, 0] = True
    return real


def match_windows(candidates: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """Match (K, 2) or (B, K, 2) candidates to their best of (B, G, 2) labelled windows.

    Returns:
        The (B, K) IoUs and the (B, K, 2) matched windows.
    """
    iou, best = temporal_iou(candidates[..., None, :], windows[:, None]).max(dim=2)
    return iou, windows.gather(1, best[..., None].expand(-1, -1, 2))
