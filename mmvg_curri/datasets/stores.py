"""Feature stores: an HDF5 file, or a folder with one .npy, .npz or .pt file an id."""

import math
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from mmvg_curri.utils import limits
from mmvg_curri.utils.errors import UserError, first_line
from mmvg_curri.utils.files import whole_file

ARRAY_SUFFIXES = (".npy", ".npz", ".pt")
VIDEO_SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")


class FeatureStore:
    """Arrays by id, read without running code from the file.

    Args:
        key: Which array to take where an entry holds several.
    """

    def __init__(self, path: Path, key: str | None = None) -> None:
        self.path, self.key = path, key
        self._handle: tuple[int, h5py.File] | None = None
        self._entries = self._list_folder() if path.is_dir() else {id: id for id in self._hdf5()}
        if not self._entries:
            raise UserError(f"{path}: the store is empty: no HDF5 entry, .npy, .npz or .pt file")

    @property
    def ids(self) -> list[str]:
        """The ids of all entries."""
        return sorted(self._entries)

    def find(self, video_id: str) -> str | None:
        """The entry for a video, whose id may end in a video file's suffix, as TACoS's do."""
        stem, suffix = os.path.splitext(video_id)
        names = [video_id, stem] if suffix.lower() in VIDEO_SUFFIXES else [video_id]
        return next((name for name in names if name in self._entries), None)

    def read(self, video_id: str) -> np.ndarray:
        """(T, D) finite float32 values."""
        name = self.find(video_id)
        if name is None:
            raise UserError(f"{self.path}: no features for {video_id!r}")
        if self.path.is_dir():
            return read_array(self.path / self._entries[name], self.key)
        where = f"{self.path}, video {video_id!r}"
        try:
            entry = self._hdf5()[name]
            if isinstance(entry, h5py.Group):
                entry = entry[_choose_key(entry, self.key, where)]
            return checked_array(entry, where)
        except (OSError, KeyError) as error:
            raise UserError(f"{where}: cut off or damaged ({first_line(error)})") from None

    def _list_folder(self) -> dict[str, str]:
        entries: dict[str, str] = {}
        for name in sorted(os.listdir(self.path)):
            stem, suffix = os.path.splitext(name)
            if suffix.lower() in ARRAY_SUFFIXES and not name.startswith("._"):
                if entries.setdefault(stem, name) != name:
                    raise UserError(f"{self.path}: both {entries[stem]} and {name}; keep one")
        return entries

    def _hdf5(self) -> h5py.File:
        # A handle does not survive a fork, so each data worker opens its own.
        if self._handle is None or self._handle[0] != os.getpid():
            try:
                self._handle = os.getpid(), h5py.File(self.path, "r")
            except OSError as error:
                cause = "empty" if self.path.stat().st_size == 0 else "cut off, or not HDF5"
                raise UserError(f"{self.path}: the file is {cause} ({first_line(error)})") from None
        return self._handle[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_handle": None}


def read_array(path: Path, key: str | None = None) -> np.ndarray:
    """The (T, D) float32 array in a .npy, .npz or .pt file."""
    where, suffix = str(path), path.suffix.lower()
    try:
        if suffix == ".npy":
            return checked_array(np.load(path, mmap_mode="r", allow_pickle=False), where)
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                _check_bytes(max(member.file_size for member in archive.zip.infolist()), where)
                return checked_array(archive[_choose_key(archive, key, where)], where)
        _check_bytes(path.stat().st_size, where)
        tensor = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(tensor, dict):
            tensor = tensor[_choose_key(tensor, key, where)]
        if not isinstance(tensor, torch.Tensor):
            raise UserError(f"{where}: holds a {type(tensor).__name__}, not a tensor")
        _check_shape(tuple(tensor.shape), where)
        return checked_array(tensor.detach().float().numpy(), where)
    except UserError:
        raise
    except pickle.UnpicklingError:
        raise UserError(f"{where}: damaged, or holds Python objects; save a plain tensor") from None
    except Exception as error:  # Damaged files fail in as many ways as there are decoders.
        raise UserError(f"{where}: empty, cut off or no array ({first_line(error)})") from None


def write_array(path: Path, array: np.ndarray) -> None:
    """Write a .npy file, whole or not at all."""
    with whole_file(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)


def checked_array(array: Any, where: str) -> np.ndarray:
    """Load a (T, D) or (T, 1, 1, D) array as (T, D) float32, once its shape is within limits."""
    if not hasattr(array, "dtype") or array.dtype.kind not in "fiu":
        raise UserError(f"{where}: not an array of numbers")
    _check_shape(array.shape or (), where)
    with np.errstate(over="ignore"):
        clips = np.array(array, dtype=np.float32).reshape(array.shape[0], -1)
    finite = np.isfinite(clips).all(axis=1)
    if not finite.all():
        raise UserError(f"{where}: NaN or infinite features, first in row {finite.argmin()}")
    return clips


def _check_shape(shape: tuple[int, ...], where: str) -> None:
    if 0 in shape:
        raise UserError(f"{where}: the features are empty, of shape {shape}")
    if len(shape) < 2 or sum(size > 1 for size in shape[1:]) > 1:
        raise UserError(f"{where}: expected features of shape (clips, width), got {shape}")
    if shape[0] > limits.MAX_CLIPS or math.prod(shape) > limits.MAX_VALUES:
        raise UserError(
            f"{where}: shape {shape} is past the limit of {limits.MAX_CLIPS:,} clips "
            f"or {limits.MAX_VALUES:,} values"
        )


def _check_bytes(size: int, where: str) -> None:
    if size > 4 * limits.MAX_VALUES:
        raise UserError(f"{where}: {size:,} bytes is past the limit of {4 * limits.MAX_VALUES:,}")


def _choose_key(entry: Mapping[str, Any], key: str | None, where: str) -> str:
    names = list(entry)
    if key is None and len(names) == 1:
        return names[0]
    if (key or "features") not in names:
        raise UserError(f"{where}: no array {key or 'features'!r}; set the key to one of {names}")
    return key or "features"
