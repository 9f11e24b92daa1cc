"""Training and testing runs, as the commands start them."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.dist import barrier
from mmengine.logging import print_log
from mmengine.registry import OPTIMIZERS
from mmengine.runner import Runner

from mmvg_curri.apis.calibration import calibrate_absence, choose_decoder, leaves_choice_to_val
from mmvg_curri.apis.configs import blamed_on, build_dataset, data_source, dataloader_config
from mmvg_curri.apis.predicting import load_grounder
from mmvg_curri.engine import checkpoints
from mmvg_curri.engine.checkpoint_hook import BEST, LAST, POINTER, refuse_used_folder
from mmvg_curri.engine.cpu import tune_cpu
from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.models import Grounder
from mmvg_curri.structures import DataRecord
from mmvg_curri.utils import compat
from mmvg_curri.utils.errors import UserError

Scores = dict[str, dict[str, float]]

_runner_numbers = itertools.count()


def use_mixed_precision(cfg: Config) -> None:
    """Train in float16 on a GPU, or in bfloat16 on the CPU."""
    on_gpu = torch.cuda.is_available()
    cfg.optim_wrapper.type = "AmpOptimWrapper" if on_gpu else "CpuAmpOptimWrapper"


def build_runner(cfg: Config) -> Runner:
    """MMEngine's runner, without its opening pages of environment and config."""
    tune_cpu()
    compat.join_process_group_on_cpu(cfg.get("launcher", "none"))
    level = cfg.get("log_level", "INFO")
    cfg.log_level = "WARNING" if level == "INFO" else level
    # Loggers are shared by name and second, so later runs of one process need names of their own.
    if number := next(_runner_numbers):
        cfg.experiment_name = f"{Path(cfg.filename).stem}_{number}"
    with blamed_on(cfg.filename):
        runner = Runner.from_cfg(cfg)
    cfg.log_level = runner.cfg.log_level = level
    if level == "INFO" and runner.rank == 0:
        for handler in runner.logger.handlers:
            handler.setLevel(logging.INFO)
    return runner


def train(cfg: Config, resume: str | None = None) -> tuple[Runner, Path]:
    """Train in ``cfg.work_dir``.

    Args:
        resume: A checkpoint to go on from, or "auto" for the folder's last one, if it has any.

    Returns:
        The runner and the chosen checkpoint: the best on val, or the last without validation.
    """
    folder = Path(cfg.work_dir)
    if resume is None and cfg.get("resume"):
        resume = cfg.get("load_from") or "auto"
    if resume is None or (resume != "auto" and Path(resume).resolve().parent != folder.resolve()):
        refuse_used_folder(folder)
    cfg.resume = resume is not None
    if resume == "auto" and (folder / LAST).exists():
        resume = str(folder / LAST)
    elif resume == "auto":
        resume = None
        (folder / POINTER).unlink(missing_ok=True)
    if resume is not None:
        _check_resumable(resume, cfg)
        cfg.load_from = resume
    elif cfg.get("load_from"):
        checkpoints.read_checkpoint(cfg.load_from)
        cfg.resume = False
    runner = build_runner(cfg)
    with blamed_on(cfg.filename):
        if OPTIMIZERS.get(name := cfg.optim_wrapper.optimizer.type) is None:
            raise UserError(f"{cfg.filename}: {name} is no known optimiser")
        # Built here, since inside train() a mistake in the config would look like a crash.
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
        _ = runner.train_loop, runner.val_loop
    runner.train()
    chosen = folder / (BEST if (folder / BEST).exists() else LAST)
    if runner.val_loop is not None and runner.rank == 0:
        _add_choices_of_val(chosen, runner)
    barrier()
    return runner, chosen


def _add_choices_of_val(path: Path, runner: Runner) -> None:
    model, _ = load_grounder(path, runner.cfg)
    checkpoint, val = checkpoints.read_checkpoint(path), runner.val_dataloader.dataset
    if leaves_choice_to_val(model):
        checkpoint["meta"]["decoder_sharpness"] = choose_decoder(model, val)
    checkpoint["meta"]["absent_threshold"] = calibrate_absence(model, val)
    checkpoints.write_checkpoint(path, checkpoint)


def settle_decoder(model: Grounder, cfg: Config) -> None:
    """Choose the decoder on val now, for a checkpoint that holds no choice."""
    if leaves_choice_to_val(model) and getattr(model.decoder, "chosen", None) is None:
        if "val" not in data_source(cfg).names or not cfg.get("val_dataloader"):
            print_log("No val to choose the decoder on, so the likeliest answers", "current")
        else:
            choose_decoder(model.eval(), build_dataset(cfg, "val"))


def _check_resumable(path: str, cfg: Config) -> None:
    checkpoint = checkpoints.read_checkpoint(path)
    if "optimizer" not in checkpoint:
        raise UserError(f"{path}: holds no optimiser state; resume from a {LAST}")
    checkpoints.check_same_grid(checkpoint["meta"]["settings"], cfg, path)
    # The same run, so its own seed, whatever the command line says.
    cfg.merge_from_dict({"randomness.seed": checkpoint["meta"]["seed"]})


def test(
    runner: Runner, checkpoint: str | Path, splits: Sequence[str] = (), dump: str | None = None
) -> Scores:
    """Score a checkpoint on `splits`, by default on every test split, or else on val.

    Args:
        dump: A file for the predictions. With several splits, each adds its name to the stem.
    """
    cfg, source = runner.cfg, data_source(runner.cfg)
    splits = list(dict.fromkeys(splits)) or source.scored_names
    stored = checkpoints.read_checkpoint(checkpoint)
    checkpoints.check_fit(grounder_of(runner), stored["state_dict"], str(checkpoint))
    checkpoints.check_same_grid(stored["meta"]["settings"], cfg, str(checkpoint))
    source.check_extractors(DataRecord.from_meta(stored["meta"]))
    if not compat.is_training_run(runner):
        runner.call_hook("before_run")
    runner.load_checkpoint(str(checkpoint))
    settle_decoder(grounder_of(runner), cfg)
    scores = {}
    for split in splits:
        if split == "train":
            raise UserError("train is no split to test on: its empty labels are left out")
        evaluator = cfg.test_evaluator.to_dict()
        if dump:
            path = Path(dump)
            evaluator["dump"] = path if len(splits) == 1 else path.with_stem(f"{path.stem}_{split}")
        with blamed_on(cfg.filename):
            compat.set_test_loop(runner, dataloader_config(cfg, split), evaluator)
        scores[split] = runner.test_loop.run()
    return scores
