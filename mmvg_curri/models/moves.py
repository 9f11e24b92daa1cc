"""Moves: batch transforms that put the true moment elsewhere in its video, labels following.

Each maps (B, T, D) `clips` and (B, G, 2) `windows`, in shares of the video, to the same shapes.
No labelled window is ever cut.
"""

import torch
from mmengine.registry import MODELS, TRANSFORMS
from torch import Tensor, nn

from mmvg_curri.errors import UserError
from mmvg_curri.models.negatives import take_clips


def _reorder(clips: Tensor, times: Tensor) -> Tensor:
    return take_clips(clips, torch.arange(len(clips), device=times.device)[:, None], times)


@TRANSFORMS.register_module()
@MODELS.register_module()
class RollVideo(nn.Module):
    """Cut the video at a random clip outside the moment, and swap the two parts."""

    def forward(self, clips: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The moment keeps its length, and is as likely to land in one place as another."""
        count = clips.shape[1]
        times = torch.arange(count, device=windows.device)
        inside = (windows[..., :1] < times / count) & (times / count < windows[..., 1:])
        cuts = torch.multinomial((~inside.any(dim=1)).float(), 1)
        shift = cuts[..., None] / count
        moved = windows - shift + (windows[..., :1] < shift)
        return _reorder(clips, (times + cuts) % count), moved.clamp(0, 1)


@TRANSFORMS.register_module()
@MODELS.register_module()
class CropVideo(nn.Module):
    """Stretch a random part that holds the moment to the full length, so the moment grows.

    Args:
        min_share: The least share of the video that is kept.
    """

    def __init__(self, min_share: float = 0.5) -> None:
        super().__init__()
        if not 0 < min_share <= 1:
            raise UserError(f"min_share must lie above 0 and up to 1, got {min_share}")
        self.min_share = min_share

    def forward(self, clips: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Each new clip repeats the old one under its centre."""
        first, last = windows[..., 0].amin(1, keepdim=True), windows[..., 1].amax(1, keepdim=True)
        shortest = (last - first).clamp(min=self.min_share)
        length = shortest + (1 - shortest) * torch.rand_like(first)
        earliest, latest = (last - length).clamp(min=0), first.minimum(1 - length)
        start = earliest + (latest - earliest) * torch.rand_like(first)
        count = clips.shape[1]
        centres = torch.arange(count, device=windows.device) + 0.5
        times = (start * count + centres * length).long().clamp(0, count - 1)
        moved = (windows - start[..., None]) / length[..., None]
        return _reorder(clips, times), moved.clamp(0, 1)


@TRANSFORMS.register_module()
@MODELS.register_module()
class PadVideo(nn.Module):
    """Lengthen the video with stills of its first and last clip, so the moment shrinks.

    Args:
        max_share: The most that is added, as a share of the video's length.
    """

    def __init__(self, max_share: float = 0.5) -> None:
        super().__init__()
        if max_share < 0:
            raise UserError(f"max_share must be 0 or more, got {max_share}")
        self.max_share = max_share

    def forward(self, clips: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The padding is split at random between the front and the back."""
        added, split = torch.rand(2, len(clips), 1, device=windows.device)
        length = 1 + self.max_share * added
        front = (length - 1) * split
        count = clips.shape[1]
        centres = torch.arange(count, device=windows.device) + 0.5
        times = (centres * length - front * count).long().clamp(0, count - 1)
        return _reorder(clips, times), (windows + front[..., None]) / length[..., None]
