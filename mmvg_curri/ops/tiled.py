"""The fast path: transform convolution on only the tiles that hold active cells.

Activations are packed as (K + 1, B, C): the K active cells of a layer, then a spare row of zeros
that stands for every other cell. With the cell first, a gather copies long runs of memory.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .geometry import LayerCells, cover, packed_rows
from .products import multiply
from .transforms import tile_size, transforms

# Rows (tiles times maps) in a block: enough for efficient products, few enough for the cache.
_BLOCK_ROWS = 256


class _Scratch:
    """Named buffers that the blocks and layers of one pass share, as fresh pages are slow."""

    def __init__(self, like: Tensor) -> None:
        self._empty = like.new_empty(0)
        self._buffers: dict[str, Tensor] = {}
        self._views: dict[tuple[str, tuple[int, ...]], Tensor] = {}

    def __call__(self, name: str, *shape: int) -> Tensor:
        if (name, shape) not in self._views:
            size = math.prod(shape)
            if self._buffers.get(name, self._empty).numel() < size:
                self._views.clear()
                self._buffers[name] = self._empty.new_empty(size)
            self._views[name, shape] = self._buffers[name][:size].view(shape)
        return self._views[name, shape]

    def transform(self, matrix: Tensor, squares: Tensor, name: str) -> Tensor:
        """Apply a (P, S) matrix along both sides of the squares: (S * S, R, C) -> (P * P, R, C).

        The two sides come out swapped. That is harmless, as every operand goes through here, and
        it lets each thread start from the rows that it has just written.
        """
        (points, side), (_, rows, channels) = matrix.shape, squares.shape
        half = self("half", side, points, rows * channels)
        torch.bmm(matrix.expand(side, -1, -1), squares.view(side, side, -1), out=half)
        full = self(name, points, points, rows * channels)
        torch.bmm(matrix.expand(points, -1, -1), half.transpose(0, 1), out=full)
        return full.view(-1, rows, channels)

    def kernels(self, weight: Tensor, matrix: Tensor) -> Tensor:
        """Transform a (C, C, k, k) weight to (P * P, C, C)."""
        # PyTorch transposes a matrix several times faster than it permutes more dimensions.
        columns = weight.flatten(2).flatten(0, 1).T
        taps = self("squares", *columns.shape).copy_(columns)
        return self.transform(matrix, taps.view(-1, *weight.shape[:2]), "kernels")

    def gather(self, cells: Tensor, rows: Tensor, matrix: Tensor, name: str) -> Tensor:
        """Transform the squares at (S * S, T) rows of (K + 1, B, C) cells to (P * P, T * B, C)."""
        squares = self("squares", rows.numel(), *cells.shape[1:])
        torch.index_select(cells, 0, rows.flatten(), out=squares)
        return self.transform(matrix, squares.view(len(rows), -1, cells.shape[2]), name)

    def scatter(self, cells: Tensor, rows: Tensor, matrix: Tensor, points: Tensor) -> None:
        """The adjoint of `gather`: transform the points back and add them to the cells."""
        squares = self.transform(matrix.T, points, "squares")
        cells.index_add_(0, rows.flatten(), squares.view(-1, *cells.shape[1:]))


class TiledLayer(nn.Module):
    """One convolution with its ReLU and divisor, between two sets of packed cells.

    Disjoint tiles cover one side, and each meets a larger window on the other. Tiling the output
    reads overlapping windows; tiling the input adds into them. The side with fewer tiles is
    chosen: the input while the map grows, the output while it shrinks.
    """

    source_rows: Tensor
    target_rows: Tensor
    divisor: Tensor

    def __init__(self, source: LayerCells, target: LayerCells, kernel_size: int) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.num_points = len(transforms(kernel_size, torch.float64, torch.device("cpu")).tile) ** 2
        tile, reach = tile_size(kernel_size), kernel_size - 1
        on_source, on_target = cover(source.active, tile), cover(target.active, tile)
        self.tiles_input = len(on_source) < len(on_target)
        if self.tiles_input:
            source_rows = packed_rows(source.active, on_source, tile)
            target_rows = packed_rows(target.active, on_source - reach, tile + reach)
        else:
            source_rows = packed_rows(source.active, on_target, tile + reach)
            target_rows = packed_rows(target.active, on_target, tile)
        self.register_buffer("source_rows", source_rows.flatten(0, 1), persistent=False)
        self.register_buffer("target_rows", target_rows.flatten(0, 1), persistent=False)
        divisor = target.live_count[target.active][:, None, None]
        self.register_buffer("divisor", divisor, persistent=False)

    @property
    def num_tiles(self) -> int:
        return self.source_rows.shape[1]

    def cost(self, batch: int, channels: int) -> int:
        """An estimate of the time on a CPU, in multiplies of a large matrix product."""
        per_row = channels + 128  # the product, then the gather, transforms and scatter
        per_weight = 100 * channels  # the weight's transform is bound by memory
        per_point = channels * (self.num_tiles * batch * per_row + per_weight)
        return self.num_points * per_point + 30_000_000  # Python's overhead

    def forward(self, source: Tensor, weight: Tensor, bias: Tensor, scratch: _Scratch) -> Tensor:
        """(K_in + 1, B, C) -> (K_out + 1, B, C), outside autograd."""
        source_matrix, kernel_matrix, target_matrix = self._matrices(source)
        kernels = scratch.kernels(weight, kernel_matrix)
        target = bias.expand(len(self.divisor) + 1, source.shape[1], -1).contiguous()
        for source_rows, target_rows in self._blocks(source.shape[1]):
            inputs = scratch.gather(source, source_rows, source_matrix, "inputs")
            outputs = multiply(inputs, kernels.mT, scratch("outputs", *inputs.shape))
            scratch.scatter(target, target_rows, target_matrix, outputs)
        target[:-1].relu_().mul_(self.divisor.to(target.dtype).reciprocal())
        target[-1] = 0
        return target

    def backward(
        self,
        grad: Tensor,
        source: Tensor,
        target: Tensor,
        weight: Tensor,
        scratch: _Scratch,
        need_weight: bool,
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """Gradients of source, weight and bias from the target's `grad`, which is overwritten."""
        grad[:-1].mul_(self.divisor.to(grad.dtype).reciprocal())
        # The gradient of ReLU, in place. It also clears the spare row, where the target is zero.
        torch.ops.aten.threshold_backward(grad, target, 0, grad_input=grad)

        source_matrix, kernel_matrix, target_matrix = self._matrices(source)
        kernels = scratch.kernels(weight, kernel_matrix)
        grad_kernels = scratch("grad_kernels", *kernels.shape)
        grad_source = torch.zeros_like(source)
        for block, (source_rows, target_rows) in enumerate(self._blocks(source.shape[1])):
            outputs = scratch.gather(grad, target_rows, target_matrix, "outputs")
            if need_weight:
                inputs = scratch.gather(source, source_rows, source_matrix, "inputs")
                multiply(outputs.mT, inputs, grad_kernels, add=block > 0)
            inputs = multiply(outputs, kernels, scratch("inputs", *outputs.shape))
            scratch.scatter(grad_source, source_rows, source_matrix, inputs)

        grad_weight = None
        if need_weight:
            taps = scratch.transform(kernel_matrix.T, grad_kernels, "squares")
            grad_weight = weight.new_empty(weight.shape)
            grad_weight.view(-1, len(taps)).copy_(taps.flatten(1).T)
        return grad_source, grad_weight, grad.sum(0).sum(0)

    def _matrices(self, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The transforms of the source, the kernel and the target."""
        tile, kernel, window = transforms(self.kernel_size, like.dtype, like.device)
        # Spreading a tile into its window is a true convolution, so conv2d's kernel is flipped.
        return (tile, kernel.flip(1), window) if self.tiles_input else (window, kernel, tile)

    def _blocks(self, batch: int) -> Iterator[tuple[Tensor, Tensor]]:
        blocks = min(math.ceil(self.num_tiles * batch / _BLOCK_ROWS), self.num_tiles)
        return zip(
            self.source_rows.tensor_split(blocks, 1),
            self.target_rows.tensor_split(blocks, 1),
            strict=True,
        )


class _TiledStack(torch.autograd.Function):
    """Saves each layer's packed output alone; the backward pass repeats the cheap transforms."""

    @staticmethod
    def forward(
        ctx: Any, layers: Sequence[TiledLayer], keep: bool, cells: Tensor, *parameters: Tensor
    ) -> Tensor:
        scratch = _Scratch(cells)
        packed, saved = _pack(cells), []
        for layer, weight, bias in zip(layers, parameters[::2], parameters[1::2], strict=True):
            if keep:
                saved += [packed, weight]
            packed = layer(packed, weight, bias, scratch)
        ctx.layers = layers
        ctx.save_for_backward(*saved, packed)
        return _unpack(packed)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        scratch = _Scratch(grad)
        saved, need_weights = ctx.saved_tensors, ctx.needs_input_grad[3::2]
        grad = _pack(grad)
        grads: list[Tensor | None] = []
        for depth, layer in reversed(list(enumerate(ctx.layers))):
            source, weight, target = saved[2 * depth : 2 * depth + 3]
            grad, *new = layer.backward(grad, source, target, weight, scratch, need_weights[depth])
            grads = new + grads
        return None, None, _unpack(grad), *grads


def tiled_context(
    cells: Tensor, layers: Sequence[TiledLayer], convs: Sequence[nn.Conv2d]
) -> Tensor:
    """The stack on tiles: (B, K, C) -> (B, K, C), for B > 0.

    Half precision is too coarse for the transforms, so the work is in float32 at least. Every
    product writes to a given buffer, which autocast leaves alone.
    """
    dtype = convs[0].weight.dtype
    precise = torch.promote_types(dtype, torch.float32)
    tensors = [cells, *(parameter for conv in convs for parameter in conv.parameters())]
    keep = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    return _TiledStack.apply(layers, keep, *(tensor.to(precise) for tensor in tensors)).to(dtype)


def _pack(cells: Tensor) -> Tensor:
    """(B, K, C) -> (K + 1, B, C)."""
    batch, count, channels = cells.shape
    packed = cells.new_empty(count + 1, batch, channels)
    packed[:-1] = cells.transpose(0, 1)
    packed[-1] = 0
    return packed


def _unpack(packed: Tensor) -> Tensor:
    """(K + 1, B, C) -> (B, K, C), a copy."""
    return packed[:-1].transpose(0, 1).clone(memory_format=torch.contiguous_format)
