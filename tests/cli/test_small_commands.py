import json

import numpy as np
from support import run, write_annotations, write_glove, write_store

from mmvg_curri.benchmark import measures
from mmvg_curri.benchmark.long_videos import long_videos


def test_the_benchmark_compares_equal_models():
    narrow = [f"model.{part}.channels=8" for part in ("backbone", "text_encoder", "head")]
    options = ["--cfg-options", *narrow, "model.head.context_path=tiled"]
    figures = json.loads(run("benchmark", "--batch", 2, "--repeats", 1, "--json", *options).out)
    assert {"train_speedup", "test_speedup", "memory_ratio"} <= figures.keys()
    assert 0 < figures["logit_error"] < 1e-4


def test_batched_scoring_equals_both_loops():
    assert measures.scoring(repeats=1, count=300)["scoring_error"] < 1e-9


def test_the_long_video_benchmark_runs(toy_run):
    figures = long_videos(str(toy_run / "best.pth"), minutes=(1, 2))
    assert list(figures["long_over_short"]) == ["encode_s", "ask_s", "megabytes"]


def test_the_clip_subset_is_assembled_for_its_config(data):
    splits = ("train", "val", "test_iid", "test_ood")
    for split in splits:
        write_annotations(data / f"charades_cd/charades_{split}.json", [split, "without_features"])
    write_store(data / "feat", splits, 768, clips=256)
    write_glove(data / "glove.6B.300d.txt")
    assert run("make_clip_subset", data / "feat", data / "glove.6B.300d.txt").status == 0
    clips = np.load(data / "charades_cd_clip/features/val.npy")
    assert (clips.shape, clips.dtype) == ((30, 768), np.float16)
    assert run("check_data", "curri_na/2dtan-small_charades_cd_clip").status == 0


def test_the_loading_benchmark_compares_equal_batches():
    options = ["--cfg-options", "model.backbone.in_channels=8", "train_dataloader.batch_size=2"]
    figures = json.loads(run("benchmark", "--parts", "loading", "--json", *options).out)
    assert figures["loading_error"] < 1e-6 and "loading_ratio" in figures


def test_the_answering_benchmark_runs(toy_run):
    options = ["--checkpoint", toy_run / "best.pth", "--repeats", 1, "--json"]
    figures = json.loads(run("benchmark", "--parts", "answering", *options).out)
    assert list(figures["queries_a_second"]) == ["test", "predict"]
