"""Turning a folder of videos into a feature store."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmvg_curri.datasets import manifest
from mmvg_curri.datasets.stores import ARRAY_SUFFIXES, VIDEO_SUFFIXES
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import whole_file


def find_videos(folder: Path) -> dict[str, Path]:
    """The videos in a folder and below it, by id: the file's name without its suffix."""
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder")
    videos: dict[str, Path] = {}
    for path in _visible_files(folder):
        if path.suffix.lower() in VIDEO_SUFFIXES and videos.setdefault(path.stem, path) != path:
            raise UserError(f"{videos[path.stem]} and {path} would share the id {path.stem!r}")
    if not videos:
        raise UserError(f"{folder}: holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return videos


def _visible_files(folder: Path) -> Iterator[Path]:
    return (p for p in sorted(folder.rglob("*")) if p.is_file() and not p.name.startswith("."))


def check_store(folder: Path, settings: manifest.Settings) -> None:
    """Refuse to add to a store that another extractor began."""
    recorded = manifest.read_extractor(folder)
    manifest.check_same_extractor(recorded, settings, folder)
    if recorded is None and any(path.suffix in ARRAY_SUFFIXES for path in folder.glob("*")):
        raise UserError(f"{folder}: holds features of unknown origin; choose another folder")


def write_features(path: Path, features: np.ndarray, duration: float) -> None:
    """Write a video's (T, D) features and its duration in seconds, whole or not at all."""
    with whole_file(path) as scratch, scratch.open("wb") as file:
        np.savez(file, features=features, duration=duration)


def stored_duration(path: Path) -> float | None:
    """The duration in seconds that `write_features` left in a file, if it did."""
    if path.suffix.lower() != ".npz":
        return None
    with np.load(path, allow_pickle=False) as archive:
        return float(archive["duration"]) if "duration" in archive else None
