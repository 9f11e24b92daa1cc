"""The measurements. Each returns figures by name, with the two sides timed in turns."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import h5py
import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import MODELS
from mmengine.runner import Runner

from mmvg_curri.apis.configs import load_config
from mmvg_curri.benchmark.published import score_in_a_loop
from mmvg_curri.benchmark.sides import (
    QUERIES_PER_VIDEO,
    Process,
    RemoteSide,
    clock,
    peak_host_megabytes,
    peak_megabytes,
)
from mmvg_curri.datasets.annotations import write_annotations
from mmvg_curri.evaluation.recall import mean_scores, query_scores
from mmvg_curri.structures import Query
from mmvg_curri.utils.devices import tune_cpu, usable_device

Figures = dict[str, Any]

_OOD_QUERIES = 13_578  # ActivityNet-CD test-ood
_TRAIN_VIDEOS = 4_564  # Charades-CD train
_SCORING_BLOCK = 256


def ratio(name: str, kind: str, **seconds: Sequence[float]) -> Figures:
    """The first side's seconds over the second's, turn by turn, as the figures ``name_kind``."""
    ratios = [first / second for first, second in zip(*seconds.values(), strict=True)]
    return {
        f"{name}_{kind}": median(ratios),
        f"{name}_{kind}_range": [min(ratios), max(ratios)],
        f"{name}_seconds": {side: median(turns) for side, turns in seconds.items()},
    }


def _in_turns(sides: Mapping[str, RemoteSide], repeats: int, *call: Any) -> dict[str, list[Any]]:
    results: dict[str, list[Any]] = {kind: [] for kind in sides}
    for turn in range(repeats):
        print(f"{call[0]}: turn {turn + 1} of {repeats}", file=sys.stderr)
        for kind, side in sides.items():
            results[kind].append(side.call(*call))
    return results


def steps(cfg: Config, sizes: Mapping[str, int], repeats: int, amp: bool = False) -> Figures:
    """Training and testing steps on simulated features.

    Args:
        sizes: The batch size for "train", for "test", or for both.
        amp: Compare mixed precision with our float32 path, not that with the baseline.
    """
    slow, fast = ("ours", "amp") if amp else ("baseline", "ours")
    prefix = "amp_" if amp else ""
    with ExitStack() as stack:
        sides = {kind: stack.enter_context(RemoteSide(cfg, kind)) for kind in (slow, fast)}
        exact, ours = (side.call("logits", 1) for side in sides.values())
        figures: Figures = {
            f"{prefix}logit_error": float(abs(exact - ours).max() / abs(exact).max())
        }
        for step, size in sizes.items():
            for side in sides.values():
                side.call("warm_up", step, size)
            seconds = _in_turns(sides, repeats, step, size)
            figures[f"{step}_batch"] = size
            figures |= ratio(prefix + step, "speedup", baseline=seconds[slow], ours=seconds[fast])
            if step == "train":
                theirs, our_peak = (side.run(peak_megabytes) for side in sides.values())
                figures[f"{prefix}memory_ratio"] = our_peak / theirs
                figures[f"{prefix}peak_megabytes"] = {"baseline": theirs, "ours": our_peak}
    return figures


def own_step(cfg: Config) -> Figures:
    """Our path alone, at the config's own batch size. With Adam's state in place."""
    size = cfg.train_dataloader.batch_size
    with RemoteSide(cfg, "ours") as side:
        side.call("warm_up", "train", size)
        seconds = side.call("train", size)
        peak = side.run(peak_megabytes)
    return {"full_batch": size, "full_batch_seconds": seconds, "full_batch_megabytes": peak}


def epoch(cfg: Config, repeats: int) -> Figures:
    """An epoch of a config on its real data."""
    with RemoteSide(cfg, "baseline") as baseline, RemoteSide(cfg, "ours") as ours:
        sides = {"baseline": baseline, "ours": ours}
        for side in sides.values():
            side.call("load_data")
        turns = _in_turns(sides, repeats, "epoch")
    slow, fast = ([total for total, _ in turns[kind]] for kind in sides)
    waiting = median(waited / total for total, waited in turns["ours"])
    return {**ratio("epoch", "speedup", baseline=slow, ours=fast), "epoch_data_share": waiting}


def scoring(repeats: int, count: int = _OOD_QUERIES) -> Figures:
    """From simulated 64 x 64 maps to recall, NMS included."""
    tune_cpu()
    narrow = {"model.head.channels": 1, "model.text_encoder.num_layers": 1}
    model = MODELS.build(load_config("tan2d/2dtan_activitynet_cd", narrow).model).to(
        usable_device()
    )
    shares = model.head.spans.cpu().numpy() / model.head.num_units
    random = np.random.default_rng(0)
    logits = torch.from_numpy(random.standard_normal((count, len(shares)), np.float32))
    logits = logits.to(usable_device())
    labels = np.sort(random.uniform(0, 120, (count, 2))).tolist()
    queries = [Query(i, "", "", (tuple(label),), 120.0) for i, label in enumerate(labels)]

    def in_blocks() -> dict[str, float]:
        blocks = logits.split(_SCORING_BLOCK)
        ranked = [row for b in blocks for row in model.rank({"logits": b}, [120.0] * len(b))]
        return mean_scores(query_scores(queries, ranked))

    def one_by_one() -> dict[str, float]:
        rows = zip(logits.split(1), queries, strict=True)
        scores = [query_scores([q], model.rank({"logits": row}, [120.0])) for row, q in rows]
        return {name: float(np.mean([figures[name] for figures in scores])) for name in scores[0]}

    def tuned_loop() -> dict[str, float]:
        return score_in_a_loop(logits, shares, queries, model.head.nms_threshold)

    seconds: dict[Any, list[float]] = {in_blocks: [], one_by_one: [], tuned_loop: []}
    results = []
    for _ in range(repeats):
        for way, timings in seconds.items():
            start = clock()
            results.append(way())
            timings.append(clock() - start)
    error = max(abs(results[0][name] - value) for row in results for name, value in row.items())
    return {
        **ratio("scoring", "speedup", baseline=seconds[one_by_one], ours=seconds[in_blocks]),
        **ratio(
            "scoring_vs_numpy", "speedup", baseline=seconds[tuned_loop], ours=seconds[in_blocks]
        ),
        "scoring_error": error,
    }


def scaling(videos: int = _TRAIN_VIDEOS) -> Figures:
    """Peak memory of checking and loading a simulated Charades-CD, and one ten times its size."""
    peaks = {}
    for count in (videos, 10 * videos):
        with tempfile.TemporaryDirectory() as folder, Process() as process:
            _simulate_dataset(Path(folder), count)
            peaks[f"{count} videos"] = process.run(_load_batches, folder)
    small, large = peaks.values()
    return {"scaling_memory_ratio": large / small, "scaling_megabytes": peaks}


def _simulate_dataset(folder: Path, videos: int) -> None:
    # Eight clips a video keep the file small; each is still resampled to 256.
    clips = np.random.default_rng(0).standard_normal((8, 1024)).astype(np.float16)
    with h5py.File(folder / "features.hdf5", "w") as store:
        for video in range(videos):
            store[str(video)] = clips
    queries = (
        Query(index, str(int(index / QUERIES_PER_VIDEO)), "a person opens it", ((6, 15),), 30)
        for index in range(int(videos * QUERIES_PER_VIDEO))
    )
    write_annotations(folder / "train.jsonl", queries)


def _load_batches(folder: str) -> float:
    loader = load_config("tan2d/2dtan_charades_cd").train_dataloader
    files = dict.fromkeys(["train", "val"], f"{folder}/train.jsonl")
    loader.update(num_workers=0)
    loader.dataset.update(annotations=files, features=f"{folder}/features.hdf5")
    for _ in islice(Runner.build_dataloader(loader, seed=0), 50):
        pass
    return peak_host_megabytes()
