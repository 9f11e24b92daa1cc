"""Saving and loading checkpoints in the runner."""

import math
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import barrier, is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from mmengine.utils import apply_to

from mmvg_curri.engine import checkpoints
from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.utils import compat
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import write_text

BEST, LAST = "best.pth", "last.pth"
# Where MMEngine looks for the path of the checkpoint to resume from.
POINTER = "last_checkpoint"


def refuse_used_folder(work_dir: str | Path) -> None:
    """Keep a new run from overwriting an old one."""
    if any(Path(work_dir, name).exists() for name in (BEST, LAST)):
        raise UserError(
            f"{work_dir} already holds a run: add --resume to go on with it, choose another "
            "--work-dir, or delete it"
        )


@HOOKS.register_module()
class WholeCheckpointHook(Hook):
    """Keeps ``last.pth`` to resume from, and ``best.pth`` by a validation metric.

    It stands in for MMEngine's hook, which writes in place, deletes the old best first, and
    saves an epoch before its validation. Here an epoch is saved once it is wholly done, the
    best before the last, so a kill at any moment only makes the run repeat that epoch.

    Args:
        save_best: The metric to maximise. Of equal epochs the first is kept. None keeps the
            latest, which suits a learning rate that ends near zero.
    """

    priority = "VERY_LOW"

    def __init__(self, save_best: str | None = "R1@0.7") -> None:
        self.save_best = save_best
        self._best_score = -math.inf
        self._saved_epoch = 0
        self._training = False

    def before_train(self, runner: Runner) -> None:
        """Check the folder, and clear what a kill in the middle of a save left."""
        if not compat.resumes(runner):
            refuse_used_folder(runner.work_dir)
        # A run resumed into another folder has no best.pth there to beat.
        if not Path(runner.work_dir, BEST).exists():
            self._best_score = -math.inf
        barrier()
        if is_main_process():
            for leftover in Path(runner.work_dir).glob(".*.partial"):
                leftover.unlink()
        self._saved_epoch, self._training = runner.epoch, True
        checkpoints.restore_choices(grounder_of(runner), {})  # They were for other weights.

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        """Save the epoch, as the best too if it is."""
        if not self._training:
            return
        if self.save_best is None:
            self._save(runner, BEST)
        elif self.save_best not in metrics:
            raise UserError(f"save_best={self.save_best!r} is none of {', '.join(metrics)}")
        elif metrics[self.save_best] > self._best_score:
            self._best_score = float(metrics[self.save_best])
            self._save(runner, BEST)
            runner.logger.info(f"Best {self.save_best} so far: {self._best_score:.2f}")
        self._save_last(runner)

    def before_train_epoch(self, runner: Runner) -> None:
        """Save the epoch before, if no validation did."""
        self._save_last(runner)

    def after_train(self, runner: Runner) -> None:
        """Save the final epoch if no validation did, and wait until it is written."""
        self._save_last(runner)
        self._training = False
        barrier()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Refuse a checkpoint that does not fit, and take up the best score of a resumed one."""
        where = runner.cfg.get("load_from") or "the checkpoint"
        checkpoints.check_format(checkpoint, where)
        meta = checkpoint["meta"]
        meta.pop("config", None)  # Runner.resume would execute it.
        checkpoints.check_fit(grounder_of(runner), checkpoint["state_dict"], where)
        if "model" in runner.cfg:
            checkpoints.check_same_grid(meta["settings"], runner.cfg, where)
        if compat.resumes(runner) and "optimizer" in checkpoint:
            self._best_score = meta["best_score"]
        checkpoints.restore_choices(grounder_of(runner), meta)

    def _save_last(self, runner: Runner) -> None:
        if runner.epoch > self._saved_epoch:
            self._save(runner, LAST)
            self._saved_epoch = runner.epoch

    def _save(self, runner: Runner, name: str) -> None:
        if not is_main_process():
            return
        weights = grounder_of(runner).state_dict()
        # A buffer may mask with -inf.
        finite = all(weight.isfinite().all() for weight in grounder_of(runner).parameters())
        if not finite or any(weight.isnan().any() for weight in weights.values()):
            raise UserError(
                f"the weights hold NaN after epoch {runner.epoch}; try a lower learning rate. "
                f"The checkpoints in {runner.work_dir} are untouched"
            )
        meta = checkpoints.describe(runner.cfg, runner.seed, grounder_of(runner).data)
        meta.update(epoch=runner.epoch, iter=runner.iter, best_score=self._best_score)
        meta.update(dataset_meta=getattr(runner.train_dataloader.dataset, "metainfo", None))
        checkpoint = {"meta": meta, "state_dict": weights}
        if name == LAST:
            checkpoint["optimizer"] = runner.optim_wrapper.state_dict()
            # Runner.resume wants one, but its pickled log buffers would not load safely.
            checkpoint["message_hub"] = {"log_scalars": {}, "runtime_info": {}, "resumed_keys": {}}
            if runner.param_schedulers:
                checkpoint["param_schedulers"] = list(map(_plain_state, runner.param_schedulers))
        runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        path = Path(runner.work_dir, name)
        checkpoints.write_checkpoint(path, apply_to(checkpoint, torch.is_tensor, torch.Tensor.cpu))
        if name == LAST:
            write_text(path.with_name(POINTER), str(path))


def _plain_state(scheduler: Any) -> dict[str, Any]:
    # OneCycleLR keeps a function there, which would not load safely. Its config restores it.
    return {name: value for name, value in scheduler.state_dict().items() if not callable(value)}
