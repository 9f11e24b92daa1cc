"""Putting a trained grounder through the bias probes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mmvg_curri.datasets.batch import collate_queries
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.query import Query
from mmvg_curri.engine.predicting import predict
from mmvg_curri.evaluation import absence, probes
from mmvg_curri.evaluation.audit import System, extreme_examples
from mmvg_curri.evaluation.recall import mean_scores, query_scores
from mmvg_curri.models.grounder import Grounder


def calibrate_absence(model: Grounder, val: GroundingDataset) -> float | None:
    """The top score below which a sentence is taken to be absent, or None without false pairs."""
    false = absence.top_scores(predict(model, probes.absent(val))[1])
    if not len(false):
        return None
    return absence.best_threshold(
        absence.top_scores(predict(model, probes.unchanged(val))[1]), false
    )


def probe_model(
    name: str,
    model: Grounder,
    tests: Mapping[str, GroundingDataset],
    threshold: float | None,
    shifts: Iterable[float],
) -> System:
    """A model's answers, probe results and examples.

    Args:
        threshold: For the absent-query probe, from `calibrate_absence`.
        shifts: The seconds of noise to put in front of the videos.
    """
    system = System(name, "model", {})
    for split, dataset in tests.items():
        ranked = system.answers[split] = predict(model, probes.unchanged(dataset))[1]
        copies = {"shuffled": probes.shuffled(dataset)}
        copies |= {f"shifted {seconds:g} s": probes.shifted(dataset, seconds) for seconds in shifts}
        results: dict[str, Any] = {
            probe: mean_scores(query_scores(*predict(model, samples)))
            for probe, samples in copies.items()
        }
        true = absence.top_scores(ranked)
        if len(false := absence.top_scores(predict(model, probes.absent(dataset))[1])):
            results["absent"] = {"pairs": len(false), "auroc": absence.area_under_roc(true, false)}
            if threshold is not None:
                results["absent"] |= absence.accuracies(true, false, threshold)
        system.probes[split] = results
    split, dataset = list(tests.items())[-1]
    system.examples = [
        replace(example, score_map=_score_map(model, example.query, dataset))
        for example in extreme_examples(split, dataset.queries, system.answers[split])
    ]
    return system


@torch.no_grad()
def _score_map(model: Grounder, query: Query, dataset: GroundingDataset) -> np.ndarray:
    batch = model.data_preprocessor(collate_queries([(query, dataset.clips(query.video_id))]))
    windows, scores = model.decode(model(**batch))
    return torch.cat([windows.reshape(-1, 2), scores.T], dim=1).cpu().numpy()
