"""Two real gloo processes."""

import os
import subprocess
import sys
from types import SimpleNamespace

from support import ROOT, free_port, own_config, run, write_annotations, write_store

from mmvg_curri.apis import predicting
from mmvg_curri.datasets.sampler import WholeBatchSampler

# Rank 0 sees only video "a", and rank 1 two videos, so only rank 1 has cross-video negatives.
SPY = """
import os, torch
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmvg_curri.models.text import glove_file

entries = glove_file._entries
def counted(*arguments):
    with open(os.environ["MMVG_DATA"] + "/parsed", "a") as file:
        file.write("x")
    return entries(*arguments)
if "RANK" in os.environ:
    glove_file._entries = counted

@HOOKS.register_module()
class Spy(Hook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        weights = torch.cat([p.detach().flatten() for p in runner.model.parameters()])
        first, second = all_gather_object((weights, float(outputs.get("loss_vc", -1))))
        if runner.rank == 0:
            print("SPY", torch.equal(first[0], second[0]), first[1] == 0 < second[1], flush=True)
"""


def launch(script, *arguments):
    env = dict(os.environ, PORT=str(free_port()), PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="")
    command = ["bash", ROOT / "tools" / script, *map(str, arguments)]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def table(output):
    return output[output.rindex("metric ") :]


def test_ranks_take_whole_batches_in_turn():
    ranks = [SimpleNamespace(dataset=range(5), rank=rank, world_size=2) for rank in (0, 1)]
    assert [list(WholeBatchSampler(rank, 2)) for rank in ranks] == [[[0, 1], [4]], [[2, 3], [0, 1]]]


def test_ranks_share_the_closing_work_on_val(monkeypatch):
    gathered, seen = [], []

    def gather(own):
        gathered.append(own)
        return gathered

    monkeypatch.setattr(predicting, "all_gather_object", gather)
    for rank in (1, 0):
        monkeypatch.setattr(predicting, "get_dist_info", lambda rank=rank: (rank, 2))
        results = predicting.on_all_ranks(lambda batch: seen.append(batch) or batch, range(5), 2)
    assert seen == [[2, 3], [0, 1], [4]] and results == [0, 1, 2, 3, 4]


def test_two_ranks_train_as_one_model_and_test_as_one_process(data):
    config = own_config(
        data,
        "custom_imports = dict(imports=['mmvg_curri.register', 'spy'])\n"
        "custom_hooks = [dict(type='Spy')]\n"
        "model = dict(chunk_size=1, text_encoder=dict(words=dict(\n"
        "    _delete_=True, type='GloVeWords', file='glove.txt', width=2)))\n",
    )
    (data / "spy.py").write_text(SPY)
    (data / "glove.txt").write_text("door 1 2\nwalks 3 4\n")
    rows = "video,start,end,query,duration\n" + "".join(f"{v},1,9,walks,30\n" for v in "abac")
    (data / "train.csv").write_text(rows)
    write_annotations(data / "val.csv", "d")
    videos = [f"t{index}" for index in range(20)]
    write_annotations(data / "test.csv", videos)
    with (data / "test.csv").open("a") as file:
        file.write("t0,3,20,the door,30\n")
    write_store(data / "features", [*"abcd", *videos], 32)
    options = ["--cfg-options", "train_cfg.max_epochs=6", "train_dataloader.sampler.shuffle=False"]
    options += [f"{split}_dataloader.dataset.annotations.val=val.csv" for split in ("train", "val")]
    options += ["test_dataloader.batch_size=6", "--work-dir", data / "run"]

    trained = launch("dist_train.sh", config, 2, *options)
    spied = [line for line in trained.splitlines() if line.startswith("SPY")]
    assert spied == ["SPY True False"] * 3 + ["SPY True True"] * 3
    assert (data / "parsed").read_text() == "x"

    checkpoint = data / "run/best.pth"
    tested = launch("dist_test.sh", config, checkpoint, 2, *options, "--dump", data / "two.jsonl")
    plain = ["--cfg-options", "custom_hooks=[]"]
    alone = run("test", config, checkpoint, *options, *plain, "--dump", data / "one.jsonl")
    assert table(tested) == table(alone.out) == table(trained)
    two, one = ((data / name).read_text().splitlines() for name in ("two.jsonl", "one.jsonl"))
    assert len(one) == 41 and two == one
