"""Running a trained grounder outside the runner."""

from collections.abc import Callable, Iterable
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.dist import all_gather_object, get_dist_info
from mmengine.registry import MODELS, WEIGHT_INITIALIZERS

import mmvg_curri.register  # noqa: F401
from mmvg_curri.apis.configs import blamed_on
from mmvg_curri.datasets.batch import collate_queries, in_batches
from mmvg_curri.engine import checkpoints
from mmvg_curri.engine.settings import check_same_model
from mmvg_curri.evaluation.probes import Sample
from mmvg_curri.models.grounder import Grounder
from mmvg_curri.structures import Query, Ranked
from mmvg_curri.utils.devices import usable_device
from mmvg_curri.utils.registries import require_registered


def load_grounder(
    path: str | Path, cfg: Config | None = None, device: str | None = None
) -> tuple[Grounder, dict[str, Any]]:
    """A checkpoint's model, as its own config describes it, ready to predict, and its ``meta``.

    Args:
        cfg: A config that the checkpoint must fit, and that is used in place of its own.
    """
    checkpoint = checkpoints.read_checkpoint(path)
    with blamed_on(path):
        settings = checkpoint["meta"]["settings"]
        if cfg is None:
            require_registered(settings["model"], str(path), [MODELS, WEIGHT_INITIALIZERS])
        model = MODELS.build(settings["model"] if cfg is None else cfg.model)
    checkpoints.check_fit(model, checkpoint["state_dict"], str(path))
    if cfg is not None:
        check_same_model(settings, cfg.model, str(path))
    model.load_state_dict(checkpoint["state_dict"])
    checkpoints.restore_inputs(model, checkpoint["meta"])
    checkpoints.restore_choices(model, checkpoint["meta"])
    return model.to(usable_device(device)).eval(), checkpoint["meta"]


@torch.no_grad()
def predict(
    model: Grounder, samples: Iterable[tuple[Query, np.ndarray]], batch_size: int = 32
) -> tuple[list[Query], list[Ranked]]:
    """The queries of (query, (T, D) clips) pairs, and the model's answer to each."""
    results = [
        result
        for batch in in_batches(samples, batch_size)
        for result in model.test_step(collate_queries(batch))
    ]
    return [result["query"] for result in results], [result["moments"] for result in results]


def on_all_ranks(
    work: Callable[[list[Sample]], list[Any]], samples: Iterable[Sample], batch_size: int
) -> list[Any]:
    """`work`'s results for all samples, in order. The ranks take one process's batches in turn."""
    rank, ranks = get_dist_info()
    own = islice(enumerate(in_batches(samples, batch_size)), rank, None, ranks)
    done = chain(*all_gather_object([(turn, work(batch)) for turn, batch in own]))
    return [result for _, results in sorted(done, key=itemgetter(0)) for result in results]
