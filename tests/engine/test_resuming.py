"""A resumed run is the run that its config describes, or it is refused."""

import re
import shutil

import pytest
import torch
from filelock import FileLock
from mmengine.config import Config
from mmengine.runner import Runner
from support import own_config, refusal, run, said, same_weights, weights_of, write_store

from mmvg_curri import UserError

RESUME = ["train", "own.py", "--work-dir", "run", "--resume"]
MORE = ["--cfg-options", "train_cfg.max_epochs=2"]
STAGES = "default_hooks.curriculum.stages"


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def meta(path):
    return torch.load(path)["meta"]


@pytest.mark.parametrize(
    "option",
    [
        "optim_wrapper.optimizer.lr=0.1",
        "optim_wrapper.optimizer.type=SGD",
        "randomness.seed=4",
        "default_hooks.checkpoint.save_best=R1@0.5",
        "train_dataloader.batch_size=2",
        "model.head.iou_range=[0.1,1]",
        f"{STAGES}.cc.start=1",
        "train_cfg.max_epochs=0",
    ],
)
def test_another_setting_is_refused_by_its_key_and_changes_nothing(own_run, option):
    before = files(own_run / "run")
    assert f"{option.split('=')[0]} was " in refusal(*RESUME, *MORE, option)
    assert files(own_run / "run") == before


@pytest.mark.parametrize("kind", ["labels", "features"])
def test_other_data_is_refused_and_changes_nothing(own_run, kind):
    before = files(own_run / "run")
    if kind == "labels":
        (own_run / "train.csv").write_text((own_run / "train.csv").read_text().replace("10.0", "9"))
    else:
        write_store(own_run / "features", "dcba", 32)
    assert f"the {kind} of train" in refusal(*RESUME, *MORE)
    assert files(own_run / "run") == before


def test_moved_files_more_epochs_and_a_later_stage_give_the_run_that_was_asked_for(own_run):
    options = [*MORE, f"{STAGES}.cc.weight=3"]
    assert run("train", "own.py", "--work-dir", "whole", *options).status == 0
    shutil.move("run", "moved")
    shutil.move("features", "elsewhere")
    options += [f"{n}_dataloader.dataset.features=elsewhere" for n in ("train", "val", "test")]
    assert run("train", "own.py", "--work-dir", "moved", "--resume", *options).status == 0
    assert same_weights(weights_of("whole/last.pth"), weights_of("moved/last.pth"))
    assert Config.fromfile("moved/own.py").train_cfg.max_epochs == 2
    assert meta("moved/last.pth")["history"] == meta("whole/last.pth")["history"]


def test_more_epochs_stretch_a_schedule_that_had_ended(data, monkeypatch):
    monkeypatch.chdir(data)
    own_config(data, "param_scheduler = [dict(type='CosineAnnealingLR', by_epoch=False)]\n")
    rates = []
    for epochs in (2, 6):
        assert run(*RESUME, "--cfg-options", f"train_cfg.max_epochs={epochs}").status == 0
        rates.append(re.findall(r"lr: (\S+)", max(data.glob("run/*/*.log")).read_text()))
    # A cosine from 5e-3 over six steps, from its third.
    expected = [3.75e-3, 2.5e-3, 1.25e-3, 3.3494e-4]
    assert [float(rate) for rate in rates[1][-4:]] == pytest.approx(expected, rel=1e-3)


def test_a_run_that_stopped_early_stays_stopped(data, monkeypatch):
    monkeypatch.chdir(data)
    stopper = "dict(type='EarlyStoppingHook', monitor='mIoU', min_delta=200, patience=2)"
    own_config(data, f"custom_hooks = [{stopper}]\n")
    for epochs in (2, 9, 12):
        assert run(*RESUME, "--cfg-options", f"train_cfg.max_epochs={epochs}").status == 0
        assert meta("run/last.pth")["epoch"] == min(epochs, 3)


def test_a_best_without_a_last_is_kept(own_run):
    (own_run / "run/last.pth").unlink()
    before = files(own_run / "run")
    assert "holds a best.pth but no last.pth" in refusal(*RESUME)
    assert files(own_run / "run") == before


def test_a_kill_between_the_first_two_saves_only_repeats_the_epoch(own_run):
    best = torch.load("run/best.pth")
    del best["meta"]["absent_threshold"]
    shutil.rmtree("run")
    (own_run / "run").mkdir()
    torch.save(best, "run/best.pth")
    assert "lr was" in refusal(*RESUME, "--cfg-options", "optim_wrapper.optimizer.lr=1")
    assert run(*RESUME).status == 0
    assert same_weights(best["state_dict"], weights_of("run/best.pth"))


def test_a_folder_takes_one_training_at_a_time(own_run):
    cfg = Config.fromfile("own.py")
    cfg.work_dir = "busy"
    with FileLock("busy/.lock"):
        assert "in use by another run" in refusal("train", "own.py", "--work-dir", "busy")
        with pytest.raises(UserError, match="in use by another run"):
            Runner.from_cfg(cfg).train()
    assert not list(own_run.glob("busy/*.pth"))


def test_a_loop_by_steps_has_its_stages_and_resumes(data, monkeypatch):
    monkeypatch.chdir(data)
    loop = "dict(_delete_=True, type='IterBasedTrainLoop', max_iters=10, val_interval=4)"
    loader = "dict(train_dataloader, batch_size=2, sampler=dict(type='InfiniteSampler'))"
    own_config(data, f"train_cfg = {loop}\ntrain_dataloader = {loader}\n")
    whole = run("train", "own.py", "--work-dir", "whole")
    assert re.findall(r"Epoch (\d): (\w+) joins", whole.out) == [("2", "cc"), ("4", "vc")]
    assert "the stage ss never starts" in said(whole) and meta("whole/last.pth")["iter"] == 10
    assert run(*RESUME, "--cfg-options", "train_cfg.max_iters=4").status == 0
    assert run(*RESUME).status == 0
    assert same_weights(weights_of("whole/last.pth"), weights_of("run/last.pth"))


def test_fine_tuning_on_another_width_loads_what_fits_and_lists_the_rest(own_run):
    write_store(own_run / "features", "abcdef", 12)
    options = ["load_from=run/best.pth", "model.backbone.in_channels=12"]
    options += ["optim_wrapper.optimizer.lr=0"]
    result = run("train", "own.py", "--work-dir", "tuned", "--cfg-options", *options)
    fresh = ["standardize.mean", "standardize.deviation", "backbone.project.weight"]
    assert result.status == 0 and f"start afresh: {', '.join(fresh)}" in said(result)
    old, new = weights_of("run/best.pth"), weights_of("tuned/best.pth")
    assert [name for name in old if not torch.equal(old[name], new[name])] == fresh
