"""Overlap of windows, for NumPy arrays and torch tensors alike."""

from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)

# An IoU this close to a threshold is a tie, so that rounding never decides.
TIE_MARGIN = 1e-9


def signed_iou(first: Array, second: Array) -> Array:
    """The generalised IoU: as `temporal_iou`, but below 0 by the gap between disjoint windows."""
    overlap = first[..., 1].clip(max=second[..., 1]) - first[..., 0].clip(min=second[..., 0])
    hull = first[..., 1].clip(min=second[..., 1]) - first[..., 0].clip(max=second[..., 0])
    return overlap / hull.clip(min=1e-30)


def temporal_iou(first: Array, second: Array) -> Array:
    """IoU of (..., 2) windows `[start, end]`, broadcast against each other, in any one unit.

    A window whose end is not after its start has IoU 0 with everything.
    """
    return signed_iou(first, second).clip(min=0)
