"""Toom-Cook (Winograd) matrices that turn a short 1-D convolution into element-wise products.

A convolution is a product of polynomials: evaluate both at enough points, multiply the values
and interpolate. For a tile `x` of m values and a kernel `w` of k, the m + k - 1 outputs are

    window.T @ ((tile @ x) * (kernel @ w))
"""

import cmath
import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# Finite points by kernel size, chosen for few products at a low rounding error.
_TUNED_POINTS: dict[int, list[complex]] = {
    1: [0, 1, -1],
    2: [0, 1, -1, 2],
    3: [0, 1.5, -1.5, 2 / 3, -2 / 3],
    4: [0, 1, -1, 2, -2, 0.5],
    5: [0, 1, -1, 2, -2, 0.5, -0.5],
    9: [0, 1, -1, 1.5, -1.5, 2 / 3, -2 / 3]
    + [cmath.rect(1, math.radians(angle)) for angle in (45, 75, 105, 135, -45, -75, -105, -135)],
}


class Transforms(NamedTuple):
    """Matrices into the space of P products: (P, m), (P, k) and (P, m + k - 1)."""

    tile: Tensor
    kernel: Tensor
    window: Tensor


def tile_size(kernel_size: int) -> int:
    """The side m of a tile."""
    return 4 if kernel_size <= 5 else 8


@cache
def transforms(kernel_size: int, dtype: torch.dtype, device: torch.device) -> Transforms:
    """The matrices for one kernel size. They are shared, so never write to them."""
    size = tile_size(kernel_size)
    points = _finite_points(kernel_size)
    interpolation = torch.linalg.inv(_evaluation(points, size + kernel_size - 1)).T

    # A real point is one product. A conjugate pair is three: the product of two complex numbers
    # follows from the products of their projections on three directions 60 degrees apart.
    terms: list[tuple[int, complex, complex]] = [(len(points), 1, 1)]
    for row, point in enumerate(points):
        if abs(point.imag) < 1e-9:
            terms.append((row, 1, 1))
        elif point.imag > 0:
            turns = (cmath.rect(1, third * math.pi / 3) for third in range(3))
            terms += [(row, turn, 8 / 3 / turn**2) for turn in turns]

    def finish(rows: list[Tensor]) -> Tensor:
        matrix = torch.stack(rows).real
        # Rounding dust in place of a zero would breed slow denormals.
        return (matrix * (matrix.abs() > 1e-14)).to(device, dtype)

    tile, kernel = _evaluation(points, size), _evaluation(points, kernel_size)
    return Transforms(
        tile=finish([tile[row] * turn for row, turn, _ in terms]),
        kernel=finish([kernel[row] * turn for row, turn, _ in terms]),
        window=finish([interpolation[row] * share for row, _, share in terms]),
    )


def _finite_points(kernel_size: int) -> list[complex]:
    if kernel_size in _TUNED_POINTS:
        return _TUNED_POINTS[kernel_size]
    # More than eight real points lose too many digits in float32. Roots of unity lose none.
    roots = tile_size(kernel_size) + kernel_size - 3
    return [0j] + [cmath.rect(1, 2 * math.pi * root / roots) for root in range(roots)]


def _evaluation(points: list[complex], length: int) -> Tensor:
    """(len(points) + 1, length): a polynomial's coefficients to its values, infinity last."""
    finite = [[point**power for power in range(length)] for point in points]
    infinity = [0] * (length - 1) + [1]
    return torch.tensor([*finite, infinity], dtype=torch.complex128, device="cpu")
