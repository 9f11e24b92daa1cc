"""Finding the video files in a folder, and telling later whether one has changed."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from mmvg_curri.structures.video_ids import VIDEO_SUFFIXES
from mmvg_curri.utils.errors import UserError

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


def video_stamp(video: Path) -> list[int]:
    """A video's size and a checksum of its two ends, which survive a copy to another disk."""
    size = video.stat().st_size
    with video.open("rb") as file:
        start = file.read(_SAMPLED_BYTES)
        file.seek(max(0, size - _SAMPLED_BYTES))
        return [size, zlib.crc32(start + file.read())]
