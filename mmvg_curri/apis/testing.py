"""Scoring a checkpoint in a runner."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmengine.config import Config
from mmengine.logging import print_log
from mmengine.runner import Runner

from mmvg_curri.apis.calibration import choose_decoder, leaves_choice_to_val
from mmvg_curri.apis.configs import (
    blamed_on,
    build_dataset,
    build_evaluator,
    data_source,
    dataloader_config,
    input_files,
)
from mmvg_curri.apis.inputs import check_present, split_inputs
from mmvg_curri.datasets import predictions
from mmvg_curri.engine import checkpoints, preflight
from mmvg_curri.engine.runner import BriefRunner
from mmvg_curri.engine.settings import check_same_model
from mmvg_curri.engine.wrappers import grounder_of
from mmvg_curri.evaluation.metric import own_metrics
from mmvg_curri.models import Grounder
from mmvg_curri.structures import DataRecord
from mmvg_curri.utils import compat
from mmvg_curri.utils.errors import UserError, warn
from mmvg_curri.utils.files import check_output

Scores = dict[str, dict[str, float]]


def settle_decoder(model: Grounder, cfg: Config) -> None:
    """Choose the decoder on val now, for a checkpoint that holds no choice."""
    if leaves_choice_to_val(model) and getattr(model.decoder, "chosen", None) is None:
        if "val" not in data_source(cfg).names or not cfg.get("val_dataloader"):
            print_log("No val to choose the decoder on, so the likeliest answers", "current")
        else:
            choose_decoder(model.eval(), build_dataset(cfg, "val"))


def test(
    runner: Runner, checkpoint: str | Path, splits: Sequence[str] = (), dump: str | None = None
) -> Scores:
    """Score a checkpoint on `splits`, by default on every test split, or else on val.

    Args:
        dump: A file for the predictions. With several splits, each adds its name to the stem.
            A split without labels gets only that, and no scores.
    """
    cfg, source = runner.cfg, data_source(runner.cfg)
    if not cfg.get("test_dataloader"):
        raise UserError(f"{cfg.filename}: has no test_dataloader")
    splits = list(dict.fromkeys(splits)) or source.scored_names
    check_present(cfg, split_inputs(cfg, splits))
    dumps = _dump_files(cfg, checkpoint, splits, dump)
    stored, where = checkpoints.read_checkpoint(checkpoint), str(checkpoint)
    checkpoints.check_fit(grounder_of(runner), stored["state_dict"], where)
    check_same_model(stored["meta"]["settings"], cfg.model, where)
    for split in dumps:
        checkpoints.check_same_clips(stored["meta"], build_dataset(cfg, split).num_clips, where)
    source.check_extractors(DataRecord.from_meta(stored["meta"]))
    if not compat.is_training_run(runner):
        runner.call_hook("before_run")
        if isinstance(runner, BriefRunner):
            runner.save_config()
    runner.load_checkpoint(where)
    settle_decoder(grounder_of(runner), cfg)
    scores = {}
    for split, path in dumps.items():
        evaluator = build_evaluator(cfg)
        preflight.check_evaluator(evaluator, "test_evaluator")
        metrics = own_metrics(evaluator)
        if path and not metrics:
            raise UserError(f"{cfg.filename}: --dump needs DiscountedRecall in test_evaluator")
        for metric in metrics[:1]:
            metric.dump = path or metric.dump
        with blamed_on(cfg.filename):
            compat.set_test_loop(runner, dataloader_config(cfg, split), evaluator)
        if found := runner.test_loop.run():
            scores[split] = found
        if path:
            runner.logger.info(f"wrote {path}")
        for note in metrics[0].notes if metrics and runner.rank == 0 else []:
            warn(f"on {split}, {note}")
    return scores


def _dump_files(
    cfg: Config, checkpoint: str | Path, splits: Sequence[str], dump: str | None
) -> dict[str, str | None]:
    """The splits to run, each with the file for its predictions."""
    if "train" in splits:
        raise UserError("train is no split to test on: its empty labels are left out")
    files: dict[str, str | None] = dict.fromkeys(splits)
    for split in splits:
        if dump:
            path = Path(dump)
            name = re.sub(r"[/\\]", "_", f"{path.stem}_{split}")
            files[split] = str(path if len(splits) == 1 else path.with_stem(name))
        elif not data_source(cfg, split).has_labels(split):
            del files[split]
            finding = f"the split {split!r} has no labels to score; --dump writes its predictions"
            if len(splits) == 1:
                raise UserError(finding)
            warn(finding)
    configured = [metric.dump for metric in own_metrics(build_evaluator(cfg))]
    for file in filter(None, [*files.values(), *configured]):
        check_output(file, [*input_files(cfg), checkpoint], predictions.MARK)
    return files
