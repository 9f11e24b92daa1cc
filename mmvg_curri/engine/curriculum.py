"""The curriculum: when each negative and each move joins training."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.errors import UserError


@dataclass(frozen=True)
class Stage:
    """A weight that is 0 before epoch `start` and reaches `weight` in `ramp` equal steps."""

    start: int = 1
    weight: float = 1.0
    ramp: int = 1

    def __post_init__(self) -> None:
        if self.start < 1 or self.ramp < 1 or self.weight < 0:
            raise UserError(f"{self}: start and ramp count from 1, and weight from 0")

    def weight_at(self, epoch: int) -> float:
        """The weight in `epoch`, counted from 1."""
        return self.weight * min(max(epoch - self.start + 1, 0) / self.ramp, 1.0)


@HOOKS.register_module()
class CurriculumLossHook(Hook):
    """Sets the grounder's weights from the epoch alone, so that resuming needs no state.

    Args:
        stages: For each of the model's negatives and moves, the fields of a `Stage`, or None
            to leave it out.
    """

    def __init__(self, stages: Mapping[str, dict | None] | None = None) -> None:
        self.stages = {
            name: Stage(weight=0) if stage is None else Stage(**stage)
            for name, stage in (stages or {}).items()
        }

    def before_train(self, runner: Runner) -> None:
        """Refuse a stage without a part and a part without a stage: either is likely a typo."""
        parts = grounder_of(runner).weights
        for name, stage in self.stages.items():
            if name not in parts and stage.weight:
                raise UserError(f"the stage {name!r} is none of the model's parts {list(parts)}")
        for name in parts:
            if name not in self.stages:
                raise UserError(f"the model's {name!r} has no stage in the curriculum")

    def before_train_epoch(self, runner: Runner) -> None:
        """Set the weights, and log the stages that start."""
        epoch, weights = runner.epoch + 1, grounder_of(runner).weights
        for name in weights:
            weights[name] = self.stages[name].weight_at(epoch)
            if weights[name] and epoch == self.stages[name].start:
                runner.logger.info(f"Epoch {epoch}: {name} joins at weight {weights[name]:g}")
