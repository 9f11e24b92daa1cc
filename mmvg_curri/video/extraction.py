"""Turning a folder of videos into a feature store."""

from pathlib import Path

import numpy as np

from mmvg_curri.datasets import manifest
from mmvg_curri.datasets.stores import ARRAY_SUFFIXES, stored_duration
from mmvg_curri.utils.errors import UserError
from mmvg_curri.utils.files import whole_file
from mmvg_curri.video.decoding import stated_duration
from mmvg_curri.video.folders import find_videos, video_stamp

__all__ = ["check_store", "find_videos", "is_done", "write_features"]


def check_store(folder: Path, settings: manifest.Settings) -> None:
    """Refuse to add to a store that another extractor began."""
    recorded = manifest.read_extractor(folder)
    manifest.check_same_extractor(recorded, settings, folder)
    if recorded is None and any(path.suffix in ARRAY_SUFFIXES for path in folder.glob("*")):
        raise UserError(f"{folder}: holds features of unknown origin; choose another folder")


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
