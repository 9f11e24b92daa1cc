"""Registers the modules that `debias` exports, since that package does not know MMEngine."""

from mmengine.registry import MODELS, TRANSFORMS
from torch import nn

from mmvg_curri import debias

_TRANSFORM_BASES = (debias.Move, debias.NegativeAugmentation)

for part in (getattr(debias, name) for name in debias.__all__):
    if isinstance(part, type) and issubclass(part, nn.Module) and part not in _TRANSFORM_BASES:
        MODELS.register_module(module=part)
        if issubclass(part, _TRANSFORM_BASES):
            TRANSFORMS.register_module(module=part)
