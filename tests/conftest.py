import os

import pytest
import torch
from hypothesis import settings
from support import SHARED, run

import mmvg_curri.register  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests out of the user's cache, data and working folders."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMVG_CACHE", str(folder / "cache"))
        patch.setenv("MMVG_DATA", str(folder / "data"))
        # Last digits depend on the number of threads, and some tests compare processes exactly.
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        patch.delenv("MMVG_DEBUG", raising=False)
        patch.chdir(folder)
        yield


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data and recorded cases in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def toy_run(tmp_path_factory, private_folders):
    """The work folder of a short run on the toy data that passes through every stage."""
    folder = tmp_path_factory.mktemp("toy")
    stages = ["default_hooks.curriculum.stages." + s for s in ("vc.start=3", "ss.start=4")]
    options = ["--cfg-options", "train_cfg.max_epochs=4", *stages]
    result = run("train", "curri_na/2dtan_toy", "--work-dir", folder, *options)
    assert result.status == 0, result.err
    (folder / "stdout.txt").write_text(result.out)
    return folder


@pytest.fixture
def data(tmp_path, monkeypatch):
    """An empty data folder."""
    monkeypatch.setitem(os.environ, "MMVG_DATA", str(tmp_path))
    return tmp_path
