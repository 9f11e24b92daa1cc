"""Running configs over seeds, and picking up where a sweep stopped."""

import copy
import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from multiprocessing import get_context, set_start_method
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from mmvg_curri.apis import runs
from mmvg_curri.apis.configs import build_dataset, data_source, scoring_options
from mmvg_curri.apis.predicting import load_grounder, predict
from mmvg_curri.engine.checkpoints import plain_data
from mmvg_curri.evaluation.lengths import metric_names, split_scores
from mmvg_curri.evaluation.probes import parse_split
from mmvg_curri.evaluation.recall import within_reach
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import parse_json, read_text, write_text

FORMAT_VERSION = 1
_RESULT = "result.json"
_STAGES = "default_hooks.curriculum.stages"


def with_overrides(cfg: Config, options: Mapping[str, Any]) -> Config:
    """A copy of `cfg` with dotted-key `options` merged in."""
    changed = copy.deepcopy(cfg)
    changed.merge_from_dict(dict(options))
    return changed


def paper_rows(cfg: Config) -> dict[str, Config]:
    """The rows of the paper's ablation: no negatives, each alone, all, and the curriculum."""
    names = [name for name, negative in cfg.model.get("negatives", {}).items() if negative]
    if not names:
        raise UserError(f"{cfg.filename}: has no negatives; name its twin in configs/curri_na")

    def only(kept: Sequence[str]) -> Config:
        starts = {f"{_STAGES}.{name}.start": 1 for name in kept}
        dropped = {f"{_STAGES}.{name}": None for name in names if name not in kept}
        return with_overrides(cfg, {**starts, **dropped})

    alone = {name: only([name]) for name in names}
    return {"none": only([]), **alone, "all, from epoch 1": only(names), "all, curriculum": cfg}


def sweep(
    rows: Mapping[str, Config],
    seeds: Sequence[int],
    splits: Sequence[str],
    folder: Path,
    jobs: int = 1,
) -> dict[str, list[runs.Scores]]:
    """Each row's scores for each seed, training and scoring only what `folder` lacks.

    Args:
        jobs: How many runs go at once, sharing the CPU's threads.
    """
    places = {name: folder / re.sub(r"[^\w+=.-]+", "_", name).strip("._") for name in rows}
    if len(set(places.values())) < len(rows):
        raise UserError(f"the rows {list(rows)} need names that differ in more than punctuation")
    for cfg in rows.values():
        for split in splits:
            data_source(cfg).file(parse_split(split)[0])
    # A row that only answers differently from an earlier one is scored on that row's weights.
    trainings = {name: _training_settings(cfg) for name, cfg in rows.items()}
    trainers = {name: next(n for n in rows if trainings[n] == trainings[name]) for name in rows}
    done: dict[tuple[str, int], runs.Scores] = {}
    with ExitStack() as stack:
        run_all: Any = map
        if jobs > 1:
            threads = max(1, torch.get_num_threads() // jobs)
            pool = ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (threads,))
            run_all = stack.enter_context(pool).map
        for trains in (True, False):
            order = [(n, seed) for seed in seeds for n in rows if (trainers[n] == n) == trains]
            configs = [with_overrides(rows[n], {"randomness.seed": seed}) for n, seed in order]
            folders = [places[name] / f"seed{seed}" for name, seed in order]
            sources = [places[trainers[name]] / f"seed{seed}" for name, seed in order]
            results = run_all(_finish, configs, folders, sources, repeat(splits))
            done.update(zip(order, results, strict=True))
    return {name: [done[name, seed] for seed in seeds] for name in rows}


def _settings(cfg: Config) -> dict[str, Any]:
    return {key: plain_data(value) for key, value in cfg.items() if key != "log_level"}


def _training_settings(cfg: Config) -> dict[str, Any]:
    settings = _settings(cfg)
    settings["model"].pop("decoder", None)
    (settings["model"].get("prior") or {}).pop("weight", None)
    return settings


def _start_worker(threads: int) -> None:
    sys.stdout = sys.stderr
    torch.set_num_threads(threads)
    set_start_method(None, force=True)  # Left to the config, as in any other run.


def _finish(cfg: Config, place: Path, source: Path, splits: Sequence[str]) -> runs.Scores:
    """The scores of the run in `place`, whose weights are those trained in `source`."""
    import_modules_from_strings(**cfg.get("custom_imports", {"imports": []}))
    path, settings = place / _RESULT, _settings(cfg)
    result: Any = {"format_version": FORMAT_VERSION, "settings": settings, "scores": {}}
    if path.exists():
        result = parse_json(read_text(path), str(path))
        if result["settings"] != settings or result["format_version"] != FORMAT_VERSION:
            raise UserError(f"{place} holds a run with other settings; choose another --work-dir")
    if "checkpoint" not in result:
        write_text(path, json.dumps(result))
        if source == place:
            cfg.work_dir = str(place)
            result["checkpoint"] = runs.train(cfg, resume="auto")[1].name
        else:
            trained = parse_json(read_text(source / _RESULT), str(source / _RESULT))
            result["checkpoint"] = os.path.relpath(source / trained["checkpoint"], place)
        write_text(path, json.dumps(result))
    scores, options, cuts = result["scores"], scoring_options(cfg), data_source(cfg).length_cuts
    # The first release stored no recall by length.
    wanted = {name for name in metric_names(**options) if name.startswith("b")}
    model = None
    for name in [name for name in splits if name not in scores or wanted - scores[name].keys()]:
        if model is None:
            model, _ = load_grounder(place / result["checkpoint"], cfg)
            runs.settle_decoder(model, cfg)
        split, probe = parse_split(name)
        dataset = build_dataset(cfg, split)
        dataset.full_init()
        answers = predict(model, probe(dataset), cfg.test_dataloader.batch_size)
        scores[name] = within_reach(
            split_scores(*answers, cuts, **options), model.head.most_answers
        )
        write_text(path, json.dumps(result))
    return scores
