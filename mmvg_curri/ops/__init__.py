"""The context convolutions of 2D-TAN, with a plain path and fast ones."""

from .map_context import MapContext

__all__ = ["MapContext"]
