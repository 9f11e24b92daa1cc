"""Putting a checkpoint or a function through the bias probes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from mmvg_curri.apis.configs import build_dataset, data_source
from mmvg_curri.apis.functions import GroundingFunction, answer_with
from mmvg_curri.apis.predicting import load_grounder, predict
from mmvg_curri.datasets.batch import collate_queries
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.stored import StoredSplit
from mmvg_curri.evaluation import probes
from mmvg_curri.evaluation.systems import System, probed_system
from mmvg_curri.models import Grounder
from mmvg_curri.structures import DataRecord, Query
from mmvg_curri.utils.errors import UserError

_PRIOR_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)


def _datasets(cfg: Config, tests: Sequence[str]) -> dict[str, GroundingDataset]:
    if "train" in tests:
        raise UserError(f"{cfg.filename}: has no val or test split to probe a model on")
    names = ["val", *tests] if "val" in data_source(cfg).names else tests
    return {name: build_dataset(cfg, name) for name in dict.fromkeys(names)}


def stored_splits(cfg: Config, tests: Sequence[str]) -> dict[str, StoredSplit]:
    """Val, if there is one, and the `tests`, as their files hold them."""
    datasets = _datasets(cfg, tests)
    for dataset in datasets.values():
        dataset.cache_mb = 0
    return {name: StoredSplit(dataset) for name, dataset in datasets.items()}


def _probe(
    name: str,
    answer: Callable[[Iterable[probes.Sample], str], probes.Answers],
    splits: Mapping[str, probes.Split],
    tests: Sequence[str],
    shifts: Sequence[float],
) -> System:
    answers: dict[str, dict[str, probes.Answers]] = defaultdict(dict)
    for split, probe, samples in probes.audit_copies(splits, tests, shifts):
        answers[split][probe] = answer(samples, f"{name}, on {split} ({probe})")
    return probed_system(name, answers, tests)


def probe_function(
    name: str,
    function: GroundingFunction,
    cfg: Config,
    tests: Sequence[str],
    shifts: Sequence[float],
    top_n: int = 5,
) -> System:
    """A function's answers and probe results. `shifts` are the seconds of noise put in front."""
    answer = partial(answer_with, function, kept=max(top_n, 10))
    return _probe(name, answer, stored_splits(cfg, tests), tests, shifts)


def probe_checkpoint(
    name: str,
    path: str | Path,
    cfg: Config,
    tests: Sequence[str],
    shifts: Sequence[float],
    top_n: int = 5,
) -> System:
    """The same for a checkpoint, whose examples also get their score maps."""
    model, meta = load_grounder(path)
    model.answer_for(top_n)
    record, datasets = DataRecord.from_meta(meta), _datasets(cfg, tests)
    for dataset in datasets.values():
        dataset.num_clips = record.num_clips
        dataset.full_init()
        model.check_width(dataset)
        model.check_words(dataset)
        dataset.splits.check_extractors(record)
    system = _probe(name, lambda samples, _: predict(model, samples), datasets, tests, shifts)
    system.examples = [
        replace(example, score_map=_score_map(model, example.query, datasets[tests[-1]]))
        for example in system.examples
    ]
    system.most_answers = model.most_answers
    if model.prior is not None:
        system.prior = _answers_by_weight(model, {split: datasets[split] for split in tests})
    return system


def _answers_by_weight(model: Grounder, tests: Mapping[str, GroundingDataset]) -> dict[str, Any]:
    prior: Any = model.prior
    own, answers = prior.weight, {}
    for weight in sorted({*_PRIOR_WEIGHTS, own}):
        prior.weight = weight
        answers[weight] = {n: predict(model, probes.unchanged(own)) for n, own in tests.items()}
    prior.weight = own
    return {"weight": own, "answers": answers}


@torch.no_grad()
def _score_map(model: Grounder, query: Query, dataset: GroundingDataset) -> np.ndarray:
    batch = model.data_preprocessor(collate_queries([(query, dataset.clips(query.video_id))]))
    windows, scores = model.decode(model(**batch))
    table = torch.cat([windows.reshape(-1, 2), scores.T], dim=1)
    return table[table.isfinite().all(dim=1)].cpu().numpy()
