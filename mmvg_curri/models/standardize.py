"""Centring and scaling of clip features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.utils.errors import not_fitted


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
