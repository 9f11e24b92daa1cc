"""One labelled sentence about a video."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

Window = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Query:
    """A sentence about a video. `windows` and `duration` are in seconds, as the file has them."""

    qid: str | int
    video_id: str
    sentence: str
    windows: tuple[Window, ...]
    duration: float

    @property
    def clipped_windows(self) -> list[Window]:
        """The windows cut to the video, without those that this leaves empty."""
        clipped = [(max(start, 0.0), min(end, self.duration)) for start, end in self.windows]
        return [(start, end) for start, end in clipped if end > start]

    @property
    def shares(self) -> list[Window]:
        """`clipped_windows` as shares of the video, the unit inside the model."""
        return [(start / self.duration, end / self.duration) for start, end in self.clipped_windows]

    @property
    def length(self) -> float:
        """The longest of `shares`, or 0 without any."""
        return max((end - start for start, end in self.shares), default=0.0)


def tokenize(sentence: str) -> list[str]:
    """Lower-case runs of letters and digits."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", sentence).lower())


def count_repairs(queries: Sequence[Query]) -> tuple[int, int]:
    """How many labelled windows clipping shortens, and how many it leaves empty."""
    shortened = empty = 0
    for query in queries:
        clipped = query.clipped_windows
        shortened += sum(window not in query.windows for window in clipped)
        empty += len(query.windows) - len(clipped)
    return shortened, empty
