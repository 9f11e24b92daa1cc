"""Bias probes: copies of a split in which the video is changed and the labels follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from mmvg_curri.datasets.batch import padded_shares
from mmvg_curri.datasets.clips import l2_normalize, resample
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.query import Query, tokenize
from mmvg_curri.datasets.stores import read_streams
from mmvg_curri.errors import UserError
from mmvg_curri.models.moves import CropVideo, RollVideo

Sample = tuple[Query, np.ndarray]

MOVED_COPIES = 4
_ABSENT_TRIES = 200
_COMMON_WORDS = frozenset(
    "a an and are as at by for from he her his in into is it its man of on onto person people she "
    "some someone the their them then they to with woman".split()
)


def unchanged(dataset: GroundingDataset) -> Iterator[Sample]:
    """The split as it is."""
    return (dataset[index] for index in range(len(dataset)))


def _videos(dataset: GroundingDataset) -> Iterator[tuple[Query, np.ndarray, np.random.Generator]]:
    """Each query with its stored clips, and a generator that its video's queries share."""
    seeds = {video_id: seed for seed, video_id in enumerate(dataset.video_ids)}
    video_id, clips = None, np.empty(0)
    for query in dataset.queries:
        if query.video_id != video_id:
            video_id, clips = query.video_id, read_streams(dataset.stores, query.video_id)
        yield query, clips, np.random.default_rng(seeds[query.video_id])


def shuffled(dataset: GroundingDataset) -> Iterator[Sample]:
    """Each video's clips in random order (Otani et al. 2020). A model that watches fails."""
    for query, clips, random in _videos(dataset):
        yield query, resample(random.permutation(clips), dataset.num_clips)


def shifted(dataset: GroundingDataset, seconds: float) -> Iterator[Sample]:
    """About `seconds` of standard-normal clips in front of each video (Yang et al. 2021)."""
    widths = [store.read(dataset.video_ids[0]).shape[1] for store in dataset.stores]
    for query, clips, random in _videos(dataset):
        count = round(seconds * len(clips) / query.duration)
        noise = [random.standard_normal((count, width), np.float32) for width in widths]
        longer = np.concatenate([np.hstack([l2_normalize(stream) for stream in noise]), clips])
        added = count * query.duration / len(clips)
        windows = [(start + added, end + added) for start, end in query.clipped_windows]
        moved = replace(query, windows=(*windows,) or ((0, 0),), duration=query.duration + added)
        yield moved, resample(longer, dataset.num_clips)


def moved(dataset: GroundingDataset, move: torch.nn.Module) -> Iterator[Sample]:
    """Several copies of each labelled query, its moment put elsewhere by a training move."""
    for index, (query, clips) in enumerate(unchanged(dataset)):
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


def absent(dataset: GroundingDataset) -> Iterator[Sample]:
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


PROBES: dict[str, Callable[[GroundingDataset], Iterator[Sample]]] = {
    "": unchanged,
    "shuffled": shuffled,
    "shifted": lambda dataset: shifted(dataset, default_shifts(dataset.queries)[0]),
    "rolled": lambda dataset: moved(dataset, RollVideo()),
    "cropped": lambda dataset: moved(dataset, CropVideo()),
}


def parse_split(name: str) -> tuple[str, Callable[[GroundingDataset], Iterator[Sample]]]:
    """The split and the probe in a name such as ``val`` or ``val+rolled``."""
    split, _, probe = name.partition("+")
    if probe not in PROBES:
        raise UserError(f"{name}: the probes are {', '.join(filter(None, PROBES))}")
    return split, PROBES[probe]
