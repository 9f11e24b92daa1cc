import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from support import own_config, refusal, run, said, weights_of, write_annotations, write_store
from torch.utils.data import DataLoader

from mmvg_curri import UserError
from mmvg_curri.datasets.batch import collate_queries
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.packed import PackedClips
from mmvg_curri.engine import feeding

CPU = torch.device("cpu")
COUNTS = dict(zip("abcdefghij", [1, 5, 15, 16, 17, 40, 3, 60, 9, 2], strict=True))


def dataset_of(data, features, kind=GroundingDataset, cache_mb=0):
    write_annotations(data / "test.csv", COUNTS)
    dataset = kind({"test": "test.csv"}, features, num_clips=16, cache_mb=cache_mb)
    dataset.full_init()
    return dataset


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("features", [["a.hdf5"], ["half"], ["odd", "faster"]])
def test_a_packed_batch_gives_the_loaders_values(data, features, workers):
    random = np.random.default_rng(0)
    with h5py.File(data / "a.hdf5", "w") as store:
        for video, count in COUNTS.items():
            clips = 50 * random.normal(size=(count, 6)) * (np.arange(count) != 2)[:, None]
            store[f"{video}/rgb"] = clips
            forms = dict(
                half=clips.astype("f2"), odd=clips[:, None, None], faster=clips.repeat(3, 0)
            )
            for name, array in forms.items():
                (data / name).mkdir(exist_ok=True)
                np.save(data / name / video, array)
    dataset = dataset_of(data, features)
    loader = DataLoader(dataset, 3, num_workers=workers, collate_fn=collate_queries)
    usual = list(loader)
    feeding.set_up(loader, {}, CPU, on_device=True)
    for batch, wanted in zip(loader, usual, strict=True):
        assert isinstance(batch["inputs"], PackedClips)
        feeding.unpack(batch, CPU)
        torch.testing.assert_close(batch["inputs"], wanted["inputs"], atol=2e-7, rtol=0)
        assert batch["data_samples"] == wanted["data_samples"]


def test_only_our_own_preparation_is_left_to_a_gpu(data):
    class Augmented(GroundingDataset):
        def clips(self, video_id):
            return -super().clips(video_id)

    def packs(dataset, device="cuda", collate=collate_queries):
        loader = DataLoader(dataset, 2, collate_fn=collate)
        feeding.set_up(loader, {}, torch.device(device), None)
        assert loader.pin_memory == (device == "cuda")
        return dataset.packer is not None

    write_store(data / "f", COUNTS, 4)
    write_store(data / "long", COUNTS, 4, clips=100)
    assert packs(dataset_of(data, "f"))
    assert not packs(dataset_of(data, "f"), "cpu")
    assert not packs(dataset_of(data, "f"), collate=list)
    assert not packs(dataset_of(data, "f", Augmented))
    assert not packs(dataset_of(data, "f", cache_mb=1))
    assert not packs(dataset_of(data, "long"))


def test_a_run_learns_the_same_from_packed_batches(data, monkeypatch):
    config, unpacked = own_config(data), []
    unpack = PackedClips.unpack
    monkeypatch.setattr(PackedClips, "unpack", lambda *a: unpacked.append(1) or unpack(*a))
    uncached = [f"{name}_dataloader.dataset.cache_mb=0" for name in ("train", "val", "test")]
    tables = []
    for packs in (False, True):
        options = [*uncached, f"default_hooks.data_setup.resample_on_device={packs}"]
        result = run("train", config, "--work-dir", data / str(packs), "--cfg-options", *options)
        tables.append(result.out.partition("metric ")[2])
        assert len(unpacked) == 3 * packs
    assert tables[0] == tables[1] != ""
    torch.testing.assert_close(
        *(weights_of(data / name / "last.pth") for name in ("False", "True"))
    )


@pytest.mark.skipif(not feeding._SHARED_MEMORY.is_dir(), reason="needs /dev/shm")
def test_too_little_shared_memory_names_dockers_flag(data, monkeypatch):
    options = ["train_dataloader.num_workers=1", "train_dataloader.batch_size=1"]
    command = ["train", own_config(data), "--work-dir", data / "run", "--cfg-options", *options]
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "--shm-size=1g" in refusal(*command)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5000))
    result = run(*command)
    assert result.status == 0 and "--shm-size=1g" in said(result)


@pytest.mark.skipif(not feeding._SHARED_MEMORY.is_dir(), reason="needs /dev/shm")
@pytest.mark.filterwarnings("error::mmvg_curri.utils.errors.DataWarning")
def test_shared_memory_must_serve_every_process_of_the_machine(data, monkeypatch):
    write_store(data / "f", COUNTS, 4)
    dataset = dataset_of(data, "f")
    loader = DataLoader(dataset, len(dataset), num_workers=1, collate_fn=collate_queries)
    free = 2 * len(COUNTS) * dataset.video_bytes
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
    monkeypatch.setattr(feeding, "all_gather_object", lambda own: [own, own, "another machine"])
    feeding.set_up(loader, {}, CPU, on_device=False)
    monkeypatch.setattr(feeding, "runs_side_by_side", 2)
    with pytest.raises(UserError, match="the data workers of 4 processes"):
        feeding.set_up(loader, {}, CPU, on_device=False)
