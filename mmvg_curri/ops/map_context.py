"""The stack of masked convolutions that gives each candidate moment its context."""

from typing import cast

import torch
from torch import Tensor, nn

from .dense import crop, cropped_context, plain_context
from .geometry import trace_cells
from .tiled import TiledLayer, tiled_context

PATHS = ("auto", "plain", "cropped", "tiled")


class MapContext(nn.Module):
    """2D-TAN's context convolutions, on the packed cells of the moment map.

    The first convolution is padded by `num_layers * (kernel_size - 1) / 2` and the rest not at
    all. After each comes a ReLU, then a division by the number of live cells in the window.

    Args:
        mask: (N, N) bool map of the K candidates. Cells are packed in its row-major order.
        channels: the width C of every layer.
        kernel_size: the side of every kernel.
        num_layers: the number of convolutions.
        path: "plain", "cropped", "tiled", or "auto" to choose by shape and device. All compute
            the same function from the same state dict, so it can be reassigned at any time.
    """

    mask: Tensor
    cell_index: Tensor

    def __init__(
        self, mask: Tensor, channels: int, kernel_size: int, num_layers: int, path: str = "auto"
    ) -> None:
        super().__init__()
        _check_path(path)
        if mask.ndim != 2 or mask.shape[0] != mask.shape[1]:
            raise ValueError(f"mask must have shape (N, N), got {tuple(mask.shape)}")
        if not mask.any():
            raise ValueError("mask holds no candidate")
        if min(channels, kernel_size, num_layers) < 1:
            raise ValueError(
                "channels, kernel_size and num_layers must be at least 1, "
                f"got {channels}, {kernel_size} and {num_layers}"
            )
        padding, odd = divmod(num_layers * (kernel_size - 1), 2)
        if odd:
            raise ValueError(
                "the padding num_layers * (kernel_size - 1) / 2 must be a whole number, "
                f"got kernel_size={kernel_size} and num_layers={num_layers}"
            )
        self.path = path
        self.channels = channels
        self.kernel_size = kernel_size
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, channels, kernel_size, padding=0 if depth else padding)
            for depth in range(num_layers)
        )

        mask = mask.to("cpu", torch.bool, copy=True)
        self.register_buffer("mask", mask, persistent=False)
        self.register_buffer("cell_index", mask.flatten().nonzero()[:, 0], persistent=False)
        trace = trace_cells(mask, kernel_size, num_layers)
        self.tiled_layers = nn.ModuleList()
        for depth in range(num_layers):
            source, target = trace[depth : depth + 2]
            self.tiled_layers.append(TiledLayer(source, target, kernel_size))
            count = crop(target.live_count, len(mask) + (depth + 1) * (kernel_size - 1))
            self.register_buffer(f"cropped_count_{depth}", count, persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        """(B, K, C) -> (B, K, C)."""
        expected = (len(self.cell_index), self.channels)
        if cells.shape[1:] != expected:
            raise ValueError(
                f"cells must have shape (B, {expected[0]}, {expected[1]}), got {tuple(cells.shape)}"
            )
        convs = cast(list[nn.Conv2d], list(self.convs))
        path = self.resolve_path(len(cells), cells.device)
        if path == "plain":
            return plain_context(cells, self.mask, self.cell_index, convs)
        if path == "cropped" or len(cells) == 0:
            return cropped_context(cells, self._cropped_counts(), self.cell_index, convs)
        return tiled_context(cells, self._tiled_layers(), convs)

    def resolve_path(self, batch: int, device: torch.device) -> str:
        """The path that a batch of this size takes on this device."""
        _check_path(self.path)
        if self.path != "auto":
            return self.path
        if device.type != "cpu":
            return "cropped"
        # Costs are in multiplies of a matrix product, with constants fitted to timings.
        width = self.channels
        cropped_cells = sum(count.numel() for count in self._cropped_counts())
        cropped_cost = batch * cropped_cells * self.kernel_size**2 * width * (width + 8)
        if sum(layer.cost(batch, width) for layer in self._tiled_layers()) < cropped_cost:
            return "tiled"
        if torch.is_autocast_enabled("cpu"):
            return "cropped"
        # In float32 channels-last alone can lose, so the crop has to save something.
        growth = self.kernel_size - 1
        plain_cells = sum((len(self.mask) + i * growth) ** 2 for i in range(len(self.convs)))
        return "cropped" if cropped_cells < 0.8 * plain_cells else "plain"

    def extra_repr(self) -> str:
        return f"path={self.path!r}"

    def _cropped_counts(self) -> list[Tensor]:
        return [getattr(self, f"cropped_count_{depth}") for depth in range(len(self.convs))]

    def _tiled_layers(self) -> list[TiledLayer]:
        return cast(list[TiledLayer], list(self.tiled_layers))


def _check_path(path: str) -> None:
    if path not in PATHS:
        raise ValueError(f"unknown context path {path!r}: choose from {', '.join(PATHS)}")
