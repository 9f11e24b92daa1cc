import pickle
import subprocess
import sys
from fractions import Fraction

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import write_annotations, write_store

from mmvg_curri import UserError
from mmvg_curri.datasets.clips import join_streams, resample
from mmvg_curri.datasets.dataset import GroundingDataset
from mmvg_curri.datasets.source import DataSource
from mmvg_curri.datasets.stores import FeatureStore

CLIPS = np.arange(1, 13, dtype=np.float32).reshape(3, 4)


def test_resampling_examples():
    assert resample(np.arange(5.0)[:, None], 4)[:, 0].tolist() == [0, 1, 2.5, 4]
    assert resample(np.arange(3.0)[:, None], 6)[:, 0].tolist() == [0, 0, 1, 2, 2, 2]


@given(st.integers(1, 80), st.integers(1, 40))
def test_resampling_follows_its_definition(count, bins):
    clips = np.random.default_rng(0).random((count, 2))
    edges = [round(Fraction(k * count, bins)) for k in range(bins + 1)]
    expected = [
        clips[start:end].mean(axis=0) if end > start else clips[min(start, count - 1)]
        for start, end in zip(edges, edges[1:], strict=False)
    ]
    np.testing.assert_allclose(resample(clips, bins), expected)


def test_every_layout_reads_the_same(tmp_path):
    with h5py.File(tmp_path / "f.hdf5", "w") as file:
        file["flat"] = file["nested/c3d_features"] = CLIPS
    hdf5 = FeatureStore(tmp_path / "f.hdf5")
    np.save(tmp_path / "half.npy", CLIPS.astype(np.float16))
    np.save(tmp_path / "lgi.npy", CLIPS[:, None, None])
    np.savez(tmp_path / "a_60.0_210.0.npz", features=CLIPS, other=CLIPS[0])
    torch.save(torch.from_numpy(CLIPS), tmp_path / "drn.pt")
    folder = FeatureStore(tmp_path)
    copied = pickle.loads(pickle.dumps(hdf5))
    for store, name in [(copied, "flat"), (hdf5, "nested"), (folder, "half.avi")] + [
        (folder, name) for name in folder.ids
    ]:
        np.testing.assert_array_equal(store.read(name), CLIPS)


def test_streams_are_normalised_cut_and_joined(tmp_path):
    for name, clips in {"a": [[3, 4], [0, 0], [1, 0]], "b": [[5], [-2]]}.items():
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "v.npy", np.array(clips))
    joined = join_streams(
        DataSource({"test": "unread"}, [str(tmp_path / n) for n in "ab"]).streams("v")
    )
    np.testing.assert_allclose(joined, [[0.6, 0.8, 1], [0, 0, -1]])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("suffix", ["npy", "npz", "pt"])
def test_feature_files_never_run_code(tmp_path, suffix):
    trap = np.array([Trap(tmp_path / "ran")], dtype=object)
    save = {"npy": np.save, "npz": np.savez, "pt": lambda path, x: torch.save(x[0], path)}[suffix]
    save(tmp_path / f"v.{suffix}", trap)
    with pytest.raises(UserError, match=f"v.{suffix}"):
        FeatureStore(tmp_path).read("v")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("shape", "message"),
    [((10**9, 4096), "past the limit"), ((0, 4), "empty"), ((4,), "shape"), ((4, 2, 2), "shape")],
)
def test_shapes_are_refused_before_reading(tmp_path, shape, message):
    with h5py.File(tmp_path / "f.hdf5", "w") as file:
        file.create_dataset("v", shape, "float32")
    with pytest.raises(UserError, match=f"f.hdf5, video 'v'.*{message}"):
        FeatureStore(tmp_path / "f.hdf5").read("v")


def dataset(split, **options):
    built = GroundingDataset(dict(train="a.csv", test="a.csv"), "f", split, **options)
    built.full_init()
    return built


@pytest.mark.parametrize("clips", [1, 2 * 3600 * 8])
def test_one_clip_and_two_hours(data, clips):
    write_annotations(data / "a.csv", "v")
    write_store(data / "f", "v", 4, clips=clips)
    assert dataset("test")[0][1].shape == (256, 4)


def test_cache_is_bounded_and_changes_nothing(data):
    write_annotations(data / "a.csv", "abcd")
    write_store(data / "f", "abcd", 512)
    cached, bounded = dataset("test"), dataset("test", cache_mb=1)
    assert sum(clips.nbytes for clips in bounded._cache.values()) == 2**20
    assert all(np.array_equal(cached[i][1], bounded[i][1]) for i in range(8))


def test_loaders_share_one_source_until_its_files_change(data):
    write_annotations(data / "a.csv", "abcd")
    write_store(data / "f", "abcde", 4)
    train, test = dataset("train"), dataset("test", num_clips=8)
    assert train.splits is test.splits and dataset("test", val_share=0.5).splits is not test.splits
    write_annotations(data / "a.csv", "abcde")
    assert dataset("test").video_ids == list("abcde")


def test_val_is_held_out_by_video(data):
    videos = [f"v{index}" for index in range(20)]
    write_annotations(data / "a.csv", videos)
    write_store(data / "f", videos, 4)
    train, val = dataset("train").video_ids, dataset("val").video_ids
    assert len(val) == 2 and sorted(train + val) == sorted(videos)
    write_annotations(data / "a.csv", videos[::-1])
    assert set(dataset("val").video_ids) == set(val)


def test_empty_labels_leave_training_but_stay_in_tests(data):
    (data / "a.csv").write_text("video,start,end,query,duration\nv,1,40,a,30\nv,31,35,b,30\n")
    write_store(data / "f", "v", 4)
    files = dict(train="a.csv", val="a.csv")
    assert [len(GroundingDataset(files, "f", split)) for split in files] == [1, 2]


def test_streams_at_two_rates_show_an_event_at_the_same_time():
    slow, fast = np.zeros((16, 1), np.float32), np.zeros((32, 1), np.float32)
    slow[10:14] = fast[20:28] = 1
    np.testing.assert_array_equal(join_streams([fast, slow]), np.hstack([slow, slow]))
    np.testing.assert_array_equal(join_streams([fast[:18], slow])[:, 0], fast[:16, 0])


def test_other_spellings_of_an_id_and_a_batch_of_one(tmp_path):
    for name in ("a.mp4", "v_b", "c", "twin.mp4", "twin.avi"):
        np.save(tmp_path / f"{name}.npy", CLIPS[None])
    store = FeatureStore(tmp_path)
    for name in ("a", "a.avi", "b", "b.mp4", "v_c", "twin.avi"):
        np.testing.assert_array_equal(store.read(name), CLIPS)
    assert store.find("twin") is None and store.find("d") is None


@pytest.mark.parametrize(
    ("file", "store", "message"),
    [
        ("f/v/features.npy", "f", "nested folders, such as v/"),
        ("f/v.safetensors", "f", "safetensors"),
        ("f/data.mdb", "f", "LMDB"),
        ("f/v.mp4", "f", "extract-features"),
        ("all.pt", "all.pt", "all videos in one file"),
        ("f/all.pt", "f", "all videos in one file"),
    ],
)
def test_a_store_of_another_kind_is_named(data, file, store, message):
    write_annotations(data / "a.csv", "v")
    (data / file).parent.mkdir(parents=True, exist_ok=True)
    torch.save({"v": torch.ones(3, 4)}, data / file)
    with pytest.raises(UserError, match=message):
        GroundingDataset(dict(test="a.csv"), store).full_init()


def test_a_store_that_another_process_writes_is_called_locked(tmp_path):
    code = "import h5py, sys; f = h5py.File(sys.argv[1], 'w'); print(flush=True); input()"
    command = [sys.executable, "-c", code, tmp_path / "a.hdf5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(UserError, match="a.hdf5: the file is locked"):
            FeatureStore(tmp_path / "a.hdf5")
        writer.communicate(b"\n")
