"""What is chosen on val once the weights are final: the decoder and the absent threshold."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmengine.dist import get_dist_info
from mmengine.logging import print_log

from mmvg_curri.datasets.batch import collate_queries, from_all_ranks, in_batches, padded_shares
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.debias import CropVideo, PadVideo, RollVideo
from mmvg_curri.evaluation import absence
from mmvg_curri.evaluation.lengths import length_groups
from mmvg_curri.evaluation.recall import query_scores
from mmvg_curri.models import Grounder
from mmvg_curri.structures import Query

Sample = tuple[Query, np.ndarray]
MOVED_COPIES = 4
# Moved copies of more queries than this would add time, and little certainty.
_MOVED_QUERIES = 500
_BATCH = 64


def on_all_ranks(
    work: Callable[[list[Sample]], list[Any]], samples: Iterable[Sample], batch_size: int
) -> list[Any]:
    """`work`'s results for all samples, in order. The ranks take one process's batches in turn."""
    rank, ranks = get_dist_info()
    return from_all_ranks([*map(work, islice(in_batches(samples, batch_size), rank, None, ranks))])


def unchanged(dataset: GroundingDataset) -> Iterator[Sample]:
    """The split as it is."""
    return (dataset[index] for index in range(len(dataset)))


def moved(dataset: GroundingDataset, move: torch.nn.Module, step: int = 1) -> Iterator[Sample]:
    """Several copies of each `step`-th labelled query, its moment put elsewhere by a move."""
    for index in range(0, len(dataset), step):
        query, clips = dataset[index]
        if not query.clipped_windows:
            continue
        copies = torch.from_numpy(clips).expand(MOVED_COPIES, -1, -1)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(index)
            videos, shares = move(copies, padded_shares([query] * MOVED_COPIES))
        for copy, (video, windows) in enumerate(zip(videos, shares * query.duration, strict=True)):
            name = f"{query.qid}/{copy}"
            yield (
                replace(query, video_id=name, windows=(*map(tuple, windows.tolist()),)),
                video.numpy(),
            )


@torch.no_grad()
def calibrate_absence(model: Grounder, val: GroundingDataset) -> float | None:
    """The top score below which a sentence is taken to be absent, or None without false pairs."""

    def answer(samples: list[Sample]) -> list[Any]:
        return [result["moments"] for result in model.test_step(collate_queries(samples))]

    true = on_all_ranks(answer, unchanged(val), 32)
    false = ((query, val.clips(query.video_id)) for query in absence.false_pairs(val.queries))
    return absence.threshold_between(true, on_all_ranks(answer, false, 32))


def leaves_choice_to_val(model: Grounder) -> bool:
    """Whether the model has a decoder whose sharpness its config does not fix."""
    return getattr(model.decoder, "sharpness", 0) is None


@torch.no_grad()
def choose_decoder(model: Grounder, val: GroundingDataset) -> float:
    """Set and return the sharpness that serves the worst of short, middle and long moments best.

    It is judged by R1@0.5 on val pooled with moved copies, in which lengths and places vary.
    Hedging with longer answers cannot win here, since the short moments pay for it.
    """
    decoder = model.decoder
    assert decoder is not None
    step = -(-len(val) // _MOVED_QUERIES)
    copies = [moved(val, move, step) for move in (RollVideo(), CropVideo(), PadVideo())]

    def answer(samples: list[Sample]) -> list[tuple[Query, ...]]:
        output = model(**model.data_preprocessor(collate_queries(samples)))
        columns: list[list] = [[query for query, _ in samples]]
        for sharpness in decoder.choices:
            decoder.chosen = sharpness
            columns.append(model.rank(output, [query.duration for query, _ in samples], 1))
        return list(zip(*columns, strict=True))

    rows = [r for copy in [unchanged(val), *copies] for r in on_all_ranks(answer, copy, _BATCH)]
    queries, *ranked = zip(*rows, strict=True)
    answers = dict(zip(decoder.choices, ranked, strict=True))
    # Without training labels there are no thirds, and all moments are one group.
    groups = length_groups(queries, val.splits.length_cuts or (1, 1)).T
    hits = {choice: query_scores(queries, ranked)["R1@0.5"] for choice, ranked in answers.items()}
    recalls = {choice: min(hits[choice][g].mean() for g in groups if g.any()) for choice in hits}
    decoder.chosen = max(recalls, key=recalls.__getitem__)
    listed = ", ".join(f"{choice:g}: {recall:.1f}" for choice, recall in recalls.items())
    print_log(f"Val chooses the decoder's sharpness {decoder.chosen:g} ({listed})", "current")
    return decoder.chosen
