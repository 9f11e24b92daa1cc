"""Backbones: (B, T, D) clip features to (B, N, C) unit features."""

from mmengine.registry import MODELS
from torch import Tensor, nn

from mmvg_curri.utils.errors import UserError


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
