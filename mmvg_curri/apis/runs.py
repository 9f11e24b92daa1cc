"""A training run, as the commands start it."""

import itertools
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import barrier
from mmengine.registry import OPTIMIZERS
from mmengine.runner import Runner

from mmvg_curri.apis.calibration import calibrate_absence, choose_decoder, leaves_choice_to_val
from mmvg_curri.apis.configs import (
    blamed_on,
    build_evaluator,
    dataloader_config,
)
from mmvg_curri.apis.inputs import check_present, training_inputs
from mmvg_curri.apis.predicting import load_grounder
from mmvg_curri.apis.testing import Scores, settle_decoder, test
from mmvg_curri.engine import WatchHook, checkpoints, epochs, preflight, resuming
from mmvg_curri.engine.cpu import tune_cpu
from mmvg_curri.engine.runner import BriefRunner
from mmvg_curri.engine.work_folder import BEST, LAST, POINTER, lock_folder, refuse_used_folder
from mmvg_curri.utils import compat
from mmvg_curri.utils.devices import device_line
from mmvg_curri.utils.errors import UserError
from mmvg_curri.visualization.curves import CurvesHook

__all__ = ["Scores", "build_runner", "settle_decoder", "test", "train", "use_mixed_precision"]

_runner_numbers = itertools.count()
_RANK_VARIABLES = {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}


def use_mixed_precision(cfg: Config) -> None:
    """Train in float16 on a GPU, or in bfloat16 on the CPU."""
    on_gpu = torch.cuda.is_available()
    cfg.optim_wrapper.type = "AmpOptimWrapper" if on_gpu else "CpuAmpOptimWrapper"


def build_runner(cfg: Config) -> Runner:
    """MMEngine's runner, with a log that fits a terminal."""
    tune_cpu()
    compat.join_process_group_on_cpu(cfg.get("launcher", "none"))
    # Loggers are shared by name and second, so later runs of one process need names of their own.
    if number := next(_runner_numbers):
        cfg.experiment_name = f"{Path(cfg.filename or 'run').stem}_{number}"
    with blamed_on(cfg.filename):
        runner = BriefRunner.from_cfg(cfg)
    runner.logger.info(device_line())
    return runner


def train(cfg: Config, resume: str | None = None, seed: int | None = None) -> tuple[Runner, Path]:
    """Train in ``cfg.work_dir``, which no other run may use meanwhile.

    Args:
        resume: A checkpoint to go on from, or "auto" for the folder's last one, if it has any.
        seed: In place of the config's. A resumed run keeps the one that it was given.

    Returns:
        The runner and the chosen checkpoint: the best on val, or the last without validation.
    """
    if cfg.get("train_dataloader"):
        check_present(cfg, training_inputs(cfg))
    folder = Path(cfg.work_dir)
    with ExitStack() as stack:
        rank = _RANK_VARIABLES.get(cfg.get("launcher", "none"), "")
        if os.environ.get(rank, "0") == "0":
            stack.callback(lock_folder(folder).release)
        choose_start(cfg, folder, resume, seed)
        runner = training_runner(cfg)
        runner.train()
        chosen = folder / (BEST if (folder / BEST).exists() else LAST)
        if runner.val_loop is not None:
            _add_choices_of_val(chosen, runner)
        barrier()
    return runner, chosen


def choose_start(cfg: Config, folder: Path, resume: str | None, seed: int | None) -> None:
    """Set where the run starts from, or refuse it before anything is written."""
    own_seed = (cfg.get("randomness") or {}).get("seed")
    if seed is not None:
        cfg.merge_from_dict({"randomness.seed": seed, "seed_of_the_file": own_seed})
    if resume is None and cfg.get("resume"):
        resume = cfg.get("load_from") or "auto"
    if resume is None or (resume != "auto" and Path(resume).resolve().parent != folder.resolve()):
        refuse_used_folder(folder)
    if resume == "auto" and (folder / LAST).exists():
        resume = str(folder / LAST)
    cfg.resume = resume is not None
    if resume == "auto":
        resuming.check_nothing_is_lost(folder, cfg)
        (folder / POINTER).unlink(missing_ok=True)
        # MMEngine would resume from the weights that fine-tuning starts from.
        cfg.resume = not cfg.get("load_from")
        if cfg.get("load_from"):
            checkpoints.read_checkpoint(cfg.load_from)
            (folder / BEST).unlink(missing_ok=True)
    elif resume is not None:
        checkpoint = checkpoints.read_checkpoint(resume)
        if "optimizer" not in checkpoint:
            raise UserError(f"{resume}: holds no optimiser state; resume from a {LAST}")
        meta = checkpoint["meta"]
        if seed is None and own_seed in (None, meta["settings"].get("seed_of_the_file", 0)):
            cfg.merge_from_dict({"randomness.seed": meta["seed"], "seed_of_the_file": own_seed})
        with blamed_on(cfg.filename):
            resuming.check_settings(meta, cfg, resume)
        cfg.load_from = resume
    elif cfg.get("load_from"):
        checkpoints.read_checkpoint(cfg.load_from)


def training_runner(cfg: Config) -> Runner:
    """A runner with all its parts built and checked, in a folder that the caller has locked."""
    if not cfg.get("train_dataloader"):
        raise UserError(f"{cfg.filename}: has no train_dataloader")
    runner: Any = build_runner(cfg)
    runner.folder_is_locked = True
    with blamed_on(cfg.filename):
        if OPTIMIZERS.get(name := cfg.optim_wrapper.optimizer.type) is None:
            raise UserError(f"{cfg.filename}: {name} is no known optimiser")
        # Built here, since inside train() a mistake in the config would look like a crash.
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
        _ = runner.train_loop, runner.val_loop
        preflight.check_steps(runner)
        runner.scale_lr(runner.optim_wrapper, runner.auto_scale_lr)
        runner.auto_scale_lr = None
        if runner.param_schedulers is not None:
            runner.param_schedulers = runner.build_param_scheduler(runner.param_schedulers)
        if cfg.get("test_dataloader"):
            # Or a mistake in these would show only once training has ended.
            preflight.check_evaluator(build_evaluator(cfg), "test_evaluator")
            Runner.build_dataloader(
                {**dataloader_config(cfg), "dataset": runner.train_dataloader.dataset}, seed=0
            )
    runner.log_processor.by_epoch &= not epochs.counts_steps(runner)
    for kind in (WatchHook, CurvesHook):
        if not any(isinstance(hook, kind) for hook in runner.hooks):
            runner.register_hook(kind())
    return runner


def _add_choices_of_val(path: Path, runner: Runner) -> None:
    model, _ = load_grounder(path, runner.cfg)
    checkpoint, val = checkpoints.read_checkpoint(path), runner.val_dataloader.dataset
    if leaves_choice_to_val(model):
        checkpoint["meta"]["decoder_sharpness"] = choose_decoder(model, val)
    checkpoint["meta"]["absent_threshold"] = calibrate_absence(model, val)
    if runner.rank == 0:
        checkpoints.write_checkpoint(path, checkpoint)
