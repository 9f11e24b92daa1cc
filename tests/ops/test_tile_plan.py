"""The transform matrices and the placement of tiles."""

import pytest
import torch
import torch.nn.functional as F

from mmvg_curri.ops import MapContext
from mmvg_curri.ops.geometry import cover, packed_rows
from mmvg_curri.ops.transforms import tile_size, transforms


@pytest.mark.parametrize("kernel_size", range(1, 18))
def test_transforms_convolve(kernel_size):
    torch.manual_seed(0)
    tile, kernel, window = transforms(kernel_size, torch.float64, torch.device("cpu"))
    x = torch.randn(tile_size(kernel_size), dtype=torch.float64)
    w = torch.randn(kernel_size, dtype=torch.float64)
    expected = F.conv1d(x[None], w.flip(0)[None, None], padding=kernel_size - 1)[0]
    torch.testing.assert_close(window.T @ ((tile @ x) * (kernel @ w)), expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize("density", [0.02, 0.3, 1.0])
@pytest.mark.parametrize("size", [4, 8])
def test_each_cell_is_in_one_tile(size, density):
    cells = torch.rand(21, 21, generator=torch.Generator().manual_seed(0)) < density
    uses = packed_rows(cells, cover(cells, size), size).flatten().bincount()
    assert uses[: cells.sum()].tolist() == [1] * cells.sum()


def test_charades_tiles_the_smaller_side_of_each_layer():
    layers = MapContext(torch.ones(16, 16, dtype=torch.bool).triu(), 1, 5, 8).tiled_layers
    assert [layer.num_tiles for layer in layers] == [10, 19, 30, 43, 43, 30, 19, 10]
    assert [layer.tiles_input for layer in layers] == [True] * 4 + [False] * 4
