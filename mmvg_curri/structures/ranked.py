"""A model's answer to a query."""

from collections.abc import Sequence
from typing import NamedTuple

# One query's answer: [start, end, score] in seconds, best first.
Ranked = Sequence[Sequence[float]]


class Moment(NamedTuple):
    """A part of the video, in seconds."""

    start: float
    end: float
    score: float
