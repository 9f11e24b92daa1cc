"""The stack of masked convolutions that gives each candidate moment its context."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATHS = ("auto", "plain", "cropped", "tiled")


class MapContext(nn.Module):
    """2D-TAN's context convolutions on packed cells: (B, K, C) -> (B, K, C)."""

    mask: Tensor
    cell_index: Tensor

    def __init__(
        self, mask: Tensor, channels: int, kernel_size: int, num_layers: int, path: str = "auto"
    ) -> None:
        super().__init__()
        if path not in PATHS:
            raise ValueError(f"path must be one of {PATHS}, got {path!r}")
        if num_layers * (kernel_size - 1) % 2:
            raise ValueError("num_layers * (kernel_size - 1) / 2 must be a whole number")
        padding = num_layers * (kernel_size - 1) // 2
        self.path = path
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, channels, kernel_size, padding=0 if layer else padding)
            for layer in range(num_layers)
        )
        self.register_buffer("mask", mask.bool().clone(), persistent=False)
        self.register_buffer("cell_index", mask.flatten().nonzero()[:, 0], persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        batch, _, channels = cells.shape
        size = len(self.mask)
        maps = cells.new_zeros(batch, channels, size * size)
        maps = maps.index_copy(2, self.cell_index, cells.transpose(1, 2))
        maps = maps.unflatten(2, (size, size))
        live = self.mask[None, None].float()
        for conv in self.convs:
            assert isinstance(conv, nn.Conv2d)
            count = F.conv2d(live, live.new_ones(1, 1, *conv.kernel_size), padding=conv.padding)
            live = (count > 0.5).float()
            maps = F.relu(conv(maps))
            maps = maps * (live.to(maps.dtype) / count.round().clamp(min=1).to(maps.dtype))
        return maps.flatten(2).index_select(2, self.cell_index).transpose(1, 2)
