"""Bias probes: copies of a split in which the video is changed and the labels follow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mmvg_curri.datasets.batch import padded_shares
from mmvg_curri.datasets.clips import l2_normalize
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.stored import StoredSplit
from mmvg_curri.debias.moves import CropVideo, PadVideo, RollVideo
from mmvg_curri.structures import Query, Ranked, tokenize
from mmvg_curri.utils.errors import UserError

Split = GroundingDataset | StoredSplit
# A query, and its video in the form that the split gives.
Sample = tuple[Query, Any]
# Queries, with labels that followed their video's change, and a system's answer to each.
Answers = tuple[list[Query], list[Ranked]]

UNCHANGED, SHUFFLED, SHIFTED, ABSENT = "unchanged", "shuffled", "shifted", "absent"

MOVED_COPIES = 4
_ABSENT_TRIES = 200
_COMMON_WORDS = frozenset(
    "a an and are as at by for from he her his in into is it its man of on onto person people she "
    "some someone the their them then they to with woman".split()
)


def unchanged(dataset: Split) -> Iterator[Sample]:
    """The split as it is."""
    return (dataset[index] for index in range(len(dataset)))


def _videos(dataset: Split) -> Iterator[tuple[Query, list[np.ndarray], np.random.Generator]]:
    """Each query with its stored streams, and a generator that its video's queries share."""
    seeds = {video_id: seed for seed, video_id in enumerate(dataset.video_ids)}
    video_id, streams = None, []
    for query in dataset.queries:
        if query.video_id != video_id:
            video_id, streams = query.video_id, dataset.splits.streams(query.video_id)
        yield query, streams, np.random.default_rng(seeds[query.video_id])


def shuffled(dataset: Split) -> Iterator[Sample]:
    """Each video's clips in random order (Otani et al. 2020). A model that watches fails."""
    for query, streams, random in _videos(dataset):
        order = random.permutation(len(streams[0]))
        yield query, dataset.prepare([stream[order] for stream in streams])


def shifted(dataset: Split, seconds: float) -> Iterator[Sample]:
    """About `seconds` of Gaussian noise in front of each video (Yang et al. 2021)."""
    for query, streams, random in _videos(dataset):
        count = round(seconds * len(streams[0]) / query.duration)
        longer = [np.concatenate([_noise(stream, count, random), stream]) for stream in streams]
        added = count * query.duration / len(streams[0])
        windows = [(start + added, end + added) for start, end in query.clipped_windows]
        moved = replace(query, windows=(*windows,) or ((0, 0),), duration=query.duration + added)
        yield moved, dataset.prepare(longer)


def _noise(clips: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    # As large as the real clips, so that a model that does not normalise meets the same test.
    size = np.linalg.norm(clips, axis=1).mean() or np.float32(1)
    return size * l2_normalize(random.standard_normal((count, clips.shape[1]), np.float32))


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


def absent(dataset: Split) -> Iterator[Sample]:
    """Each query's video, asked another video's sentence (Flanagan et al. 2025).

    The sentence shares no content word with any of the video's own. That makes it likely, not
    certain, to describe nothing there. A video for which none is found is passed over.
    """
    stems = [_content_stems(query.sentence) for query in dataset.queries]
    told: dict[str, set[str]] = {}
    for query, own in zip(dataset.queries, stems, strict=True):
        told.setdefault(query.video_id, set()).update(own)
    random = np.random.default_rng(0)
    for query, clips in unchanged(dataset):
        for index in random.integers(len(stems), size=_ABSENT_TRIES):
            other = dataset.queries[index]
            if other.video_id != query.video_id and stems[index].isdisjoint(told[query.video_id]):
                yield replace(query, qid=other.qid, sentence=other.sentence), clips
                break


def _content_stems(sentence: str) -> set[str]:
    return {word[:4] for word in tokenize(sentence) if word not in _COMMON_WORDS}


def default_shifts(queries: Sequence[Query]) -> tuple[float, float]:
    """Yang et al.'s seconds: Charades' for videos of under a minute, else ActivityNet's."""
    return (10, 15) if np.median([query.duration for query in queries]) < 60 else (30, 60)


def shift_name(seconds: float) -> str:
    """The name of a shifted copy in an audit."""
    return f"{SHIFTED} {seconds:g} s"


def audit_copies(
    splits: Mapping[str, Split], tests: Sequence[str], shifts: Sequence[float]
) -> Iterator[tuple[str, str, Iterator[Sample]]]:
    """Each split's and probe's name with its samples. Val serves only the absent threshold."""
    for name, dataset in splits.items():
        yield name, UNCHANGED, unchanged(dataset)
        if name in tests:
            yield name, SHUFFLED, shuffled(dataset)
            for seconds in dict.fromkeys(shifts):
                yield name, shift_name(seconds), shifted(dataset, seconds)
        yield name, ABSENT, absent(dataset)


PROBES: dict[str, Callable[[GroundingDataset], Iterator[Sample]]] = {
    "": unchanged,
    "shuffled": shuffled,
    "shifted": lambda dataset: shifted(dataset, default_shifts(dataset.queries)[0]),
    "rolled": lambda dataset: moved(dataset, RollVideo()),
    "cropped": lambda dataset: moved(dataset, CropVideo()),
    "padded": lambda dataset: moved(dataset, PadVideo()),
}


def parse_split(name: str) -> tuple[str, Callable[[GroundingDataset], Iterator[Sample]]]:
    """The split and the probe in a name such as ``val`` or ``val+rolled``."""
    split, _, probe = name.partition("+")
    if probe not in PROBES:
        raise UserError(f"{name}: the probes are {', '.join(filter(None, PROBES))}")
    return split, PROBES[probe]
