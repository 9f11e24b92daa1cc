"""What a checkpoint records of its data, so that it can answer on its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class DataRecord:
    """The content of a checkpoint's ``meta.data``.

    Attributes:
        num_clips: The number of bins that each video was averaged into.
        extractors: The settings of what made each feature stream, where its store said.
        clips_per_second: The mean rate of the training features, if any were read.
        window_seconds: The median duration of the videos of all splits.
        longest_seconds: Their longest duration.
    """

    num_clips: int
    extractors: Sequence[Mapping[str, Any] | None]
    clips_per_second: float | None
    window_seconds: float
    longest_seconds: float

    @classmethod
    def from_meta(cls, meta: Mapping[str, Any]) -> "DataRecord":
        """The record in a checkpoint's ``meta``."""
        return cls(*(meta["data"][field.name] for field in fields(cls)))
