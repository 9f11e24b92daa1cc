"""Turning a folder of videos into a feature store."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmvg_curri.datasets import manifest
from mmvg_curri.datasets.stores import ARRAY_SUFFIXES, stored_duration
from mmvg_curri.structures.video_ids import VIDEO_SUFFIXES
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import whole_file
from mmvg_curri.video.decoding import stated_duration

_SAMPLED_BYTES = 2**20


def find_videos(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """The videos in a folder and below it, by their names without suffix, and its other files."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    videos: dict[str, Path] = {}
    others = []
    for path in sorted(_visible_files(folder)):
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            others.append(path)
        elif videos.setdefault(path.stem, path).resolve() != path.resolve():
            raise UserError(f"{videos[path.stem]} and {path} would share the id {path.stem!r}")
    if not videos:
        raise UserError(f"{folder}: holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return videos, others


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    seen = set()
    for place, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(place)) in seen:  # A link may lead back.
            folders.clear()
            continue
        seen.add(real)
        yield from (Path(place, name) for name in names if not name.startswith("."))


def check_store(folder: Path, settings: manifest.Settings) -> None:
    """Refuse to add to a store that another extractor began."""
    recorded = manifest.read_extractor(folder)
    manifest.check_same_extractor(recorded, settings, folder)
    if recorded is None and any(path.suffix in ARRAY_SUFFIXES for path in folder.glob("*")):
        raise UserError(f"{folder}: holds features of unknown origin; choose another folder")


def video_stamp(video: Path) -> list[int]:
    """A video's size and a checksum of its two ends, which survive a copy to another disk."""
    size = video.stat().st_size
    with video.open("rb") as file:
        start = file.read(_SAMPLED_BYTES)
        file.seek(max(0, size - _SAMPLED_BYTES))
        return [size, zlib.crc32(start + file.read())]


def write_features(path: Path, features: np.ndarray, duration: float, video: Path) -> None:
    """Write a video's (T, D) features and its duration in seconds, whole or not at all."""
    stamp = video_stamp(video)
    with whole_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, features=features, duration=duration, video_stamp=stamp)


def is_done(path: Path, video: Path) -> bool:
    """Whether the features in `path` are those of `video` as it is now."""
    try:
        duration = stored_duration(path)
        with np.load(path, allow_pickle=False) as archive:
            if "video_stamp" in archive:
                return archive["video_stamp"].tolist() == video_stamp(video)
        # Release 0.1.0 left no stamp, so only another duration can tell.
        stated = stated_duration(video)
        return not stated or not duration or abs(stated - duration) <= 1
    except (UserError, OSError):
        return False
