"""Following the curriculum in MMEngine's runner."""

from collections.abc import Mapping
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmvg_curri.debias import Curriculum, Stage
from mmvg_curri.engine import epochs
from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.utils.errors import warn


@HOOKS.register_module()
class CurriculumLossHook(Hook):
    """Sets the grounder's weights from the epoch alone, so that resuming needs no state.

    Args:
        stages: For each of the model's negatives, moves and batch losses, the fields of a
            `Stage`, or None to leave it out.
    """

    def __init__(self, stages: Mapping[str, dict | None] | None = None) -> None:
        self.stages = {
            name: Stage(weight=0) if stage is None else Stage(**stage)
            for name, stage in (stages or {}).items()
        }

    def before_train(self, runner: Runner) -> None:
        """Match the stages to the model's parts."""
        model = grounder_of(runner)
        Curriculum(self.stages).check(model.weights)
        model.has_curriculum = True
        recipe = runner.cfg.get("applied_recipe") or {}
        for note in recipe.get("notes", []):
            runner.logger.info(f"The recipe {recipe['name']} {note}")
        model.left_out = {name for name, stage in self.stages.items() if not stage.weight}
        last = epochs.epoch_of_step(runner, runner.max_iters)
        for name, stage in self.stages.items():
            if stage.weight and stage.start > last:
                warn(
                    f"the stage {name} never starts: it is set for epoch {stage.start}, and "
                    f"training ends with epoch {last}"
                )

    def before_train_epoch(self, runner: Runner) -> None:
        """Set the weights, and log the stages that start."""
        self._enter(runner, runner.epoch + 1)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        """The same, under a loop that counts only steps."""
        if epochs.counts_steps(runner):
            self._enter(runner, epochs.epoch_of_step(runner, runner.iter + 1))

    def _enter(self, runner: Runner, epoch: int) -> None:
        weights = grounder_of(runner).weights
        for name in weights:
            before, weights[name] = weights[name], self.stages[name].weight_at(epoch)
            if weights[name] and not before and epoch == self.stages[name].start:
                runner.logger.info(f"Epoch {epoch}: {name} joins at weight {weights[name]:g}")
