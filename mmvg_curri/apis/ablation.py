"""Running configs over seeds, and picking up where a sweep stopped."""

import copy
import json
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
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
from mmvg_curri.evaluation.probes import parse_split
from mmvg_curri.evaluation.recall import mean_scores, query_scores
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import parse_json, read_text, write_text

FORMAT_VERSION = 1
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
    order = [(name, seed) for seed in seeds for name in rows]
    configs = [with_overrides(rows[name], {"randomness.seed": seed}) for name, seed in order]
    folders = [places[name] / f"seed{seed}" for name, seed in order]
    if jobs == 1:
        results = list(map(_finish, configs, folders, repeat(splits)))
    else:
        threads = max(1, torch.get_num_threads() // jobs)
        with ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (threads,)) as pool:
            results = list(pool.map(_finish, configs, folders, repeat(splits)))
    done = dict(zip(order, results, strict=True))
    return {name: [done[name, seed] for seed in seeds] for name in rows}


def _start_worker(threads: int) -> None:
    sys.stdout = sys.stderr
    torch.set_num_threads(threads)
    set_start_method(None, force=True)  # Left to the config, as in any other run.


def _finish(cfg: Config, place: Path, splits: Sequence[str]) -> runs.Scores:
    import_modules_from_strings(**cfg.get("custom_imports", {"imports": []}))
    path = place / "result.json"
    settings = {key: plain_data(value) for key, value in cfg.items() if key != "log_level"}
    result = {"format_version": FORMAT_VERSION, "settings": settings, "scores": {}}
    if path.exists():
        result = parse_json(read_text(path), str(path))
        if result["settings"] != settings or result["format_version"] != FORMAT_VERSION:
            raise UserError(f"{place} holds a run with other settings; choose another --work-dir")
    scores: Any = result["scores"]
    if "checkpoint" not in result:
        write_text(path, json.dumps(result))
        cfg.work_dir = str(place)
        result["checkpoint"] = runs.train(cfg, resume="auto")[1].name
        write_text(path, json.dumps(result))
    for name in [name for name in splits if name not in scores]:
        split, probe = parse_split(name)
        dataset = build_dataset(cfg, split)
        dataset.full_init()
        model, _ = load_grounder(place / str(result["checkpoint"]), cfg)
        answers = predict(model, probe(dataset), cfg.test_dataloader.batch_size)
        scores[name] = mean_scores(query_scores(*answers, **scoring_options(cfg)))
        write_text(path, json.dumps(result))
    return scores
