"""Setting a data loader up to keep a GPU busy."""

import shutil
import socket
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import all_gather_object

from mmvg_curri.datasets.batch import collate_queries
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.packed import PackedClips, Packer
from mmvg_curri.utils.errors import UserError, warn

_SHARED_MEMORY = Path("/dev/shm")
# A sweep sets this in each of its jobs, since they all draw on the machine's shared memory.
runs_side_by_side = 1


def set_up(loader: Any, settings: Any, device: torch.device, on_device: bool | None) -> None:
    """Before a loader's workers start, leave what it can to `device`.

    Args:
        settings: The loader's config, whose own ``pin_memory`` holds.
        on_device: Whether the device resamples the clips. By default a GPU does.
    """
    dataset, on_gpu = loader.dataset, device.type == "cuda"
    if not isinstance(dataset, GroundingDataset):
        return
    collates_ours = getattr(loader.collate_fn, "func", loader.collate_fn) is collate_queries
    if (on_gpu if on_device is None else on_device) and collates_ours and dataset.can_pack:
        dataset.packer = Packer(dataset.splits, dataset.num_clips, _under_way(loader))
    settings = settings or {}
    if on_gpu and "pin_memory" not in settings:
        loader.pin_memory = True
    if loader.num_workers and _SHARED_MEMORY.is_dir():
        size = loader.batch_size or settings.get("batch_size", 1)
        videos = len(dataset.video_ids)
        # Unshuffled, a video's queries stand together and share its clips.
        shared = 1 if getattr(loader.sampler, "shuffle", False) else videos / len(dataset)
        _check_shared_memory(loader, min(size * shared, videos) * dataset.video_bytes)


def packs(loader: Any) -> bool:
    """Whether `set_up` has left the clips of a loader to the device."""
    return getattr(loader.dataset, "packer", None) is not None


def unpack(batch: Any, device: torch.device) -> None:
    """Give a packed batch its (V, T, D) clips, in place."""
    if isinstance(batch, dict) and isinstance(batch.get("inputs"), PackedClips):
        batch["inputs"] = batch["inputs"].unpack(device)


def _under_way(loader: Any) -> int:
    """How many of one worker's batches are waiting or in use."""
    return (loader.prefetch_factor or 0) + 1


def _check_shared_memory(loader: Any, batch_bytes: float) -> None:
    machine = socket.gethostname()
    processes = runs_side_by_side * all_gather_object(machine).count(machine)
    least = processes * batch_bytes * min(len(loader), loader.num_workers)
    most = processes * batch_bytes * min(len(loader), loader.num_workers * _under_way(loader))
    if most <= (free := shutil.disk_usage(_SHARED_MEMORY).free):
        return
    whose = f" of {processes} processes" * (processes > 1)
    finding = (
        f"the data workers{whose} hand over batches of about {batch_bytes / 2**20:.0f} MiB through "
        f"{_SHARED_MEMORY}, which has {free / 2**20:.0f} MiB free and needs {most / 2**20:.0f}. "
        f"Start Docker with --shm-size={2 * most // 2**30 + 1:.0f}g or --ipc=host, or set the "
        "loaders' num_workers=0"
    )
    # A packer keeps all its buffers; other batches may be taken up as fast as they come.
    if packs(loader) or least > free:
        raise UserError(finding)
    warn(finding)
