"""The curriculum: when each negative and each move joins training."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mmvg_curri.utils.errors import UserError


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


class Curriculum:
    """A `Stage` for each part, by name. It depends on the epoch alone, so it has no state."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self.stages = dict(stages)

    def check(self, parts: Collection[str]) -> None:
        """Refuse a stage without a part and a part without a stage: either is likely a typo."""
        for name, stage in self.stages.items():
            if name not in parts and stage.weight:
                raise UserError(f"the stage {name!r} is none of the model's parts {list(parts)}")
        for name in parts:
            if name not in self.stages:
                raise UserError(f"the model's {name!r} has no stage in the curriculum")

    def weights_at(self, epoch: int) -> dict[str, float]:
        """Each part's weight in `epoch`, counted from 1."""
        if epoch < 1:
            raise UserError(f"epochs count from 1, got {epoch}")
        return {name: stage.weight_at(epoch) for name, stage in self.stages.items()}
