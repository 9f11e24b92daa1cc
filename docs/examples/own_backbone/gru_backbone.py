from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class GRUBackbone(nn.Module):
    """Reads the clips in both directions, and averages them into units."""

    def __init__(self, in_channels: int, channels: int, num_units: int) -> None:
        super().__init__()
        self.num_units = num_units
        self.gru = nn.GRU(in_channels, channels // 2, batch_first=True, bidirectional=True)

    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, in_channels) to (B, num_units, channels)."""
        states, _ = self.gru(clips)
        return states.unflatten(1, (self.num_units, -1)).mean(dim=2)
