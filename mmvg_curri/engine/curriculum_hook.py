"""Following the curriculum in MMEngine's runner."""

from collections.abc import Mapping

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmvg_curri.debias import Curriculum, Stage
from mmvg_curri.engine.wrappers import grounder_of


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
        model.left_out = {name for name, stage in self.stages.items() if not stage.weight}

    def before_train_epoch(self, runner: Runner) -> None:
        """Set the weights, and log the stages that start."""
        epoch, weights = runner.epoch + 1, grounder_of(runner).weights
        for name in weights:
            weights[name] = self.stages[name].weight_at(epoch)
            if weights[name] and epoch == self.stages[name].start:
                runner.logger.info(f"Epoch {epoch}: {name} joins at weight {weights[name]:g}")
