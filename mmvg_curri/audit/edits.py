"""The probes, as plans in seconds for editing a video, with the labels to score against."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmvg_curri.evaluation.absence import content_stems
from mmvg_curri.structures import Query

UNCHANGED, SHUFFLED, SHIFTED, ABSENT = "unchanged", "shuffled", "shifted", "absent"
DELAYED, ERASED, PLACEBO = "delayed", "erased", "placebo"
_DONOR_TRIES = 50


class Piece(NamedTuple):
    """A stretch of a video in seconds, which starts again where it ends. No video is noise."""

    video_id: str | None
    start: float
    end: float


@dataclass(frozen=True)
class Edit:
    """The `pieces` that play in place of a video, or none to leave it as it is.

    Each piece is a whole number of that video's blocks long.
    """

    video_id: str
    pieces: tuple[Piece, ...] = ()
    noise_seed: int = 0


class Media(Protocol):
    """A split's videos in some form, features or files, which can carry an edit out."""

    def blocks(self, video_id: str) -> int:
        """The number of equal blocks at whose edges a video is cut."""

    def render(self, edit: Edit) -> Any:
        """The edited video, in the form that a system takes."""


# A query, whose labels have followed the edit, and the edit of its video.
Case = tuple[Query, Edit]


def unchanged(query: Query) -> Case:
    """The video as it is."""
    return query, Edit(query.video_id)


def labelled_blocks(query: Query, count: int) -> np.ndarray:
    """(count,) bool: the blocks that a label touches."""
    touched = np.zeros(count, dtype=bool)
    for start, end in query.shares:
        touched[math.floor(start * count + 1e-6) : math.ceil(end * count - 1e-6)] = True
    return touched


class Probes:
    """Plans each probe for the queries of one split. A plan is the same every time."""

    def __init__(self, queries: Sequence[Query], media: Media) -> None:
        self._queries, self._media = queries, media
        self._durations = {query.video_id: query.duration for query in queries}
        self._seeds = {video_id: seed for seed, video_id in enumerate(self._durations)}
        # A video's queries stand together, and share these.
        self._shuffle, self._donor = (
            lru_cache(1)(self._plan_shuffle),
            lru_cache(1)(self._find_donor),
        )

    def shuffled(self, query: Query) -> Case:
        """The video's blocks in random order (Otani et al. 2020). A model that watches fails."""
        return query, self._shuffle(query.video_id)

    def shifted(self, query: Query, seconds: float) -> Case:
        """About `seconds` of Gaussian noise in front of the video (Yang et al. 2021)."""
        count = self._media.blocks(query.video_id)
        added = round(seconds * count / query.duration) * query.duration / count
        return self._behind(query, Piece(None, 0, added), added)

    def delayed(self, query: Query, seconds: float) -> Case | None:
        """About `seconds` of another video in front, and at least a block."""
        if (donor := self._donor(query.video_id)) is None:
            return None
        count = self._media.blocks(query.video_id)
        added = max(round(seconds * count / query.duration), 1) * query.duration / count
        return self._behind(query, donor._replace(end=donor.start + added), added)

    def erased(self, query: Query) -> Case | None:
        """Another video in place of the moment, where there is room for a `placebo`."""
        return self._replaced(query, placebo=False)

    def placebo(self, query: Query) -> Case | None:
        """The same footage in place of as many blocks outside the moment."""
        return self._replaced(query, placebo=True)

    def _plan_shuffle(self, video_id: str) -> Edit:
        count = self._media.blocks(video_id)
        order = np.random.default_rng(self._seeds[video_id]).permutation(count).tolist()
        step = self._durations[video_id] / count
        return Edit(video_id, tuple(Piece(video_id, i * step, (i + 1) * step) for i in order))

    def _behind(self, query: Query, front: Piece, added: float) -> Case:
        windows = [(start + added, end + added) for start, end in query.clipped_windows]
        moved = replace(query, windows=(*windows,) or ((0, 0),), duration=query.duration + added)
        pieces = front, Piece(query.video_id, 0, query.duration)
        return moved, Edit(query.video_id, pieces, self._seeds[query.video_id])

    def _replaced(self, query: Query, placebo: bool) -> Case | None:
        count, donor = self._media.blocks(query.video_id), self._donor(query.video_id)
        gone = labelled_blocks(query, count)
        free, size = np.flatnonzero(~gone), int(gone.sum())
        if donor is None or not 0 < size <= len(free):
            return None
        if placebo:
            seed = zlib.crc32(repr((query.video_id, query.windows)).encode())
            first = np.random.default_rng(seed).integers(len(free) - size + 1)
            gone = np.isin(np.arange(count), free[first : first + size])
        step, pieces, at, taken = query.duration / count, [], 0, 0
        for replaced, run in groupby(gone.tolist()):
            length = len(list(run))
            video_id, start = (
                (donor.video_id, donor.start + taken * step)
                if replaced
                else (query.video_id, at * step)
            )
            pieces.append(Piece(video_id, start, start + length * step))
            at, taken = at + length, taken + length * replaced
        return query, Edit(query.video_id, tuple(pieces))

    @cached_property
    def _told(self) -> list[tuple[str, set[str]]]:
        told: dict[str, set[str]] = {video_id: set() for video_id in self._durations}
        for query in self._queries:
            told[query.video_id] |= content_stems(query.sentence)
        return list(told.items())

    def _find_donor(self, video_id: str) -> Piece | None:
        """A start in another video, whose sentences share the fewest words with this one's."""
        if len(self._told) < 2:
            return None
        seed = self._seeds[video_id]
        random = np.random.default_rng([seed, 1])
        others = (seed + random.integers(1, len(self._told), _DONOR_TRIES)) % len(self._told)
        words = self._told[seed][1]
        donor = min((self._told[i] for i in others), key=lambda told: len(told[1] & words))[0]
        start = random.uniform(0, self._durations[donor] / 2)
        return Piece(donor, start, start)


def default_shifts(queries: Sequence[Query]) -> tuple[float, float]:
    """Yang et al.'s seconds: Charades' for videos of under a minute, else ActivityNet's."""
    return (10, 15) if np.median([query.duration for query in queries]) < 60 else (30, 60)


def shift_name(seconds: float, kind: str = SHIFTED) -> str:
    """The name of a shifted or delayed copy in an audit."""
    return f"{kind} {seconds:g} s"
