"""Wrappers for the model and the optimiser."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.registry import MODEL_WRAPPERS, OPTIM_WRAPPERS
from mmengine.runner import Runner
from torch import Tensor, nn

from mmvg_curri.models.grounder import Grounder


def grounder_of(runner: Runner) -> Grounder:
    """The runner's model, without its distributed wrapper."""
    model: Any = runner.model
    return model.module if is_model_wrapper(model) else model


@MODEL_WRAPPERS.register_module()
class DistributedGrounder(MMDistributedDataParallel):
    """MMEngine's distributed wrapper, on the CPU too, with the grounder's own training step."""

    def __init__(self, module: Grounder, device_ids: list[int] | None = None, **options: Any):
        on_cpu = next(module.parameters()).device.type == "cpu"
        super().__init__(
            module, device_ids=None if on_cpu else device_ids, broadcast_buffers=False, **options
        )

    def train_step(self, data: Any, optim_wrapper: OptimWrapper) -> dict[str, Tensor]:
        """Run `Grounder.train_step` through this wrapper, so that gradients are exchanged."""
        return self.module.train_step(data, optim_wrapper, caller=self)


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Mixed precision on the CPU, in bfloat16, which needs no loss scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        """Run the forward pass under autocast."""
        with super().optim_context(model), torch.autocast("cpu", torch.bfloat16):
            yield
