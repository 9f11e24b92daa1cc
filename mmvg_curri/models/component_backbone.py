"""A light backbone on the principal components of the training clips."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.datasets.batch import in_batches
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.models import members as layers
from mmvg_curri.models.backbones import pool_units
from mmvg_curri.utils.errors import UserError, not_fitted

# How many units on each side of a cut are compared, for each curve of change.
CHANGE_REACHES = (1, 2, 4)
_FITTED_VIDEOS = 2000
_KERNEL = 5


@MODELS.register_module()
class ComponentBackbone(nn.Module):
    """Principal components, then for each member a linear layer and one residual block.

    It standardises the clips itself, and knows nothing of where a unit lies.

    Args:
        channels: Those of all `members` together. Each member's units have length 1.
        components: How many to keep, or all where the features have fewer. Half of their
            differences in scale are kept too.
        keep_changes: Append three channels that say how much the video changes at each unit's
            start. Of our heads, only `EvidenceHead` takes these and the next.
        keep_clips: Append the clips as they came, for features that share the words' space.
    """

    standardizes = True
    mean: Tensor
    axes: Tensor
    shifts: Tensor

    def __init__(
        self,
        in_channels: int,
        channels: int = 256,
        num_units: int = 32,
        members: int = 8,
        components: int = 96,
        dropout: float = 0.3,
        keep_changes: bool = False,
        keep_clips: bool = False,
    ) -> None:
        super().__init__()
        if components < 1 or not 0 <= dropout < 1:
            raise UserError(f"need components from 1, dropout below 1; got {components}, {dropout}")
        width, components = layers.member_width(channels, members), min(components, in_channels)
        self.num_units, self.keep_changes, self.keep_clips = num_units, keep_changes, keep_clips
        self.register_buffer("mean", torch.zeros(in_channels))
        self.register_buffer("axes", torch.zeros(in_channels, components))
        self.register_buffer("shifts", layers.shift_matrices(num_units, _KERNEL), persistent=False)
        self.dropout = layers.FastDropout(dropout)
        self.project = layers.MemberLinear(members, components, width)
        self.taps = layers.uniform(members, width, _KERNEL)
        self.mix = layers.MemberLinear(members, width, width)
        self.fitted = False

    def fit(self, splits: Mapping[str, GroundingDataset]) -> None:
        """Find the components of up to 2,000 training videos, spread over the split."""
        train, width = splits["train"], len(self.mean)
        videos = train.video_ids[:: -(-len(train.video_ids) // _FITTED_VIDEOS)]
        sums = torch.zeros(width + 1, width + 1, dtype=torch.float64)
        for batch in in_batches(videos, 32):
            clips = torch.stack([torch.from_numpy(train.clips(video_id)) for video_id in batch])
            # A column of ones puts the count and the mean beside the second moments.
            units = F.pad(pool_units(clips, self.num_units).flatten(0, 1).double(), (0, 1), value=1)
            sums.addmm_(units.T, units)
        moments = sums / sums[-1, -1]
        mean = moments[-1, :-1]
        covariance = moments[:-1, :-1] - mean.outer(mean)
        deviation = covariance.diagonal().clamp(min=1e-12).sqrt()
        # A feature that hardly varied in training must not explode when it does.
        deviation = deviation.clamp(min=0.1 * float(deviation.mean()))
        variances, axes = torch.linalg.eigh(covariance / deviation.outer(deviation))
        kept = self.axes.shape[1]
        variances, axes = variances.flip(0)[:kept].clamp(min=1e-3), axes.flip(1)[:, :kept]
        # An axis has no sign of its own, and all ranks need the same.
        axes = axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()
        scales = (variances.sqrt() * variances.sqrt().mean()).rsqrt()
        self.mean.copy_(mean)
        self.axes.copy_(axes * scales / deviation[:, None])
        self.fitted = True

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, num_units, channels), and what is appended."""
        if not self.fitted:
            raise not_fitted(self)
        clips = pool_units(clips, self.num_units)
        # In half precision, the mean would swallow what differs from it.
        with torch.autocast(clips.device.type, enabled=False):
            components = clips @ self.axes - self.mean @ self.axes
        units = self.project(self.dropout(components).permute(2, 0, 1)[None])
        depthwise = (self.taps @ self.shifts.flatten(1)).unflatten(2, self.shifts.shape[1:])
        units = units + self.mix((units @ depthwise).relu())
        units = units * (units.square().sum(dim=1, keepdim=True) + 1e-8).rsqrt()
        parts = [units.flatten(0, 1)]
        if self.keep_changes:
            # Less the video's mean: with it, one stretch of other content drowns every real cut.
            parts.append(changes(components - components.mean(dim=1, keepdim=True), CHANGE_REACHES))
        if self.keep_clips:
            parts.append(clips.permute(2, 0, 1))
        return torch.cat(parts).permute(1, 2, 0)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        self.fitted |= prefix + "axes" in state_dict
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def changes(units: Tensor, reaches: Sequence[int]) -> Tensor:
    """(R, B, N): minus the cosine across the cut at the start of each of (B, N, C) units.

    Args:
        reaches: How many units on each side are summed. The video's edges are repeated.
    """
    count, curves = units.shape[1], []
    for reach in reaches:
        shifts = layers.shift_matrices(count, 2 * reach).to(units).mT
        before, after = (side.sum(dim=0) @ units for side in shifts.chunk(2))
        sizes = before.norm(dim=2) * after.norm(dim=2)
        curves.append(-(before * after).sum(dim=2) / sizes.clamp(min=1e-12))
    return torch.stack(curves)
