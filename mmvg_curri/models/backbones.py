"""From clips to units: standardising, and the plain backbones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.utils.errors import UserError, not_fitted


def pool_units(clips: Tensor, num_units: int) -> Tensor:
    """Average (B, T, C) into (B, num_units, C)."""
    if clips.shape[1] % num_units:
        raise UserError(f"num_clips={clips.shape[1]} is no multiple of num_units={num_units}")
    if clips.shape[1] == num_units:
        return clips
    return clips.unflatten(1, (num_units, -1)).mean(dim=2)


@MODELS.register_module()
class PoolingBackbone(nn.Module):
    """2D-TAN's own: project each clip, ReLU, and average into units."""

    def __init__(self, in_channels: int, channels: int = 512, num_units: int = 16) -> None:
        super().__init__()
        self.num_units = num_units
        self.project = nn.Linear(in_channels, channels)

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, num_units, channels)."""
        return pool_units(self.project(clips).relu(), self.num_units)


@MODELS.register_module()
class TemporalConvBackbone(PoolingBackbone):
    """Pooled units that then see their neighbours, through residual dilated convolutions."""

    def __init__(
        self, in_channels: int, channels: int = 512, num_units: int = 16, num_layers: int = 2
    ) -> None:
        super().__init__(in_channels, channels, num_units)
        # Zero padding would tell a unit how near the video's edge it is.
        self.convs = nn.ModuleList(
            nn.Conv1d(channels, channels, 3, padding=2**i, dilation=2**i, padding_mode="replicate")
            for i in range(num_layers)
        )

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, num_units, channels)."""
        units = super().forward(clips).transpose(1, 2)
        for conv in self.convs:
            units = units + conv(units).relu()
        return units.transpose(1, 2)


class Standardize(nn.Module):
    """Give each feature mean 0 and deviation 1 over the training clips."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.fitted = False

    def fit(self, splits: Mapping[str, GroundingDataset]) -> None:
        """Measure the training split, one video at a time."""
        train = splits["train"]
        moments = np.zeros((2, len(self.mean)))
        for video_id in train.video_ids:
            clips = train.clips(video_id).astype(np.float64)
            moments += clips.mean(axis=0), np.square(clips).mean(axis=0)
        mean, square = moments / len(train.video_ids)
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        self.mean.copy_(torch.from_numpy(mean))
        # A feature that never varied in training must not explode when it does.
        self.deviation.copy_(torch.from_numpy(np.where(deviation > 1e-6, deviation, 1.0)))
        self.fitted = True

    def forward(self, clips: Tensor) -> Tensor:
        """(..., width) to the same shape."""
        if not self.fitted:
            raise not_fitted(self)
        return (clips - self.mean).div_(self.deviation)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        self.fitted |= prefix + "mean" in state_dict
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
