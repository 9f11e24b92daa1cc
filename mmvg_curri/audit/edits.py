"""The probes, as plans in seconds for editing a video, with the labels to score against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmvg_curri.evaluation.absence import false_pairs
from mmvg_curri.structures import Query

UNCHANGED, SHUFFLED, SHIFTED, ABSENT = "unchanged", "shuffled", "shifted", "absent"


class Piece(NamedTuple):
    """A stretch of a video in seconds. Without a video it is noise."""

    video_id: str | None
    start: float
    end: float


@dataclass(frozen=True)
class Edit:
    """The `pieces` that play in place of a video, or none to leave it as it is."""

    video_id: str
    pieces: tuple[Piece, ...] = ()
    noise_seed: int = 0


class Media(Protocol):
    """A split's videos in some form, such as features, which can carry an edit out."""

    def blocks(self, video_id: str) -> int:
        """The number of equal blocks at whose edges a video is cut."""

    def render(self, edit: Edit) -> Any:
        """The edited video, in the form that a system takes."""


# A query, whose labels have followed the edit, and the edit of its video.
Case = tuple[Query, Edit]


def _seeded(queries: Sequence[Query]) -> Iterator[tuple[Query, int]]:
    """Each query with a seed that its video's queries share."""
    seeds: dict[str, int] = {}
    return ((query, seeds.setdefault(query.video_id, len(seeds))) for query in queries)


def unchanged(queries: Sequence[Query]) -> Iterator[Case]:
    """The videos as they are."""
    return ((query, Edit(query.video_id)) for query in queries)


def absent(queries: Sequence[Query]) -> Iterator[Case]:
    """Each video as it is, asked a sentence about another."""
    return unchanged(list(false_pairs(queries)))


def shuffled(queries: Sequence[Query], media: Media) -> Iterator[Case]:
    """Each video's blocks in random order (Otani et al. 2020). A model that watches fails."""
    for query, seed in _seeded(queries):
        count = media.blocks(query.video_id)
        order, step = np.random.default_rng(seed).permutation(count), query.duration / count
        pieces = (Piece(query.video_id, i * step, (i + 1) * step) for i in order.tolist())
        yield query, Edit(query.video_id, tuple(pieces))


def shifted(queries: Sequence[Query], media: Media, seconds: float) -> Iterator[Case]:
    """About `seconds` of Gaussian noise in front of each video (Yang et al. 2021)."""
    for query, seed in _seeded(queries):
        count = media.blocks(query.video_id)
        added = round(seconds * count / query.duration) * query.duration / count
        windows = [(start + added, end + added) for start, end in query.clipped_windows]
        moved = replace(query, windows=(*windows,) or ((0, 0),), duration=query.duration + added)
        pieces = Piece(None, 0, added), Piece(query.video_id, 0, query.duration)
        yield moved, Edit(query.video_id, pieces, seed)


def default_shifts(queries: Sequence[Query]) -> tuple[float, float]:
    """Yang et al.'s seconds: Charades' for videos of under a minute, else ActivityNet's."""
    return (10, 15) if np.median([query.duration for query in queries]) < 60 else (30, 60)


def shift_name(seconds: float) -> str:
    """The name of a shifted copy in an audit."""
    return f"{SHIFTED} {seconds:g} s"
