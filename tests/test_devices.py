"""What must hold on a GPU. tools/check_gpu.sh runs it on CUDA, and `make test` on a stand-in."""

import copy
import json

import numpy as np
import pytest
import torch
from other_device import other_device
from support import HEADS, MORE_HEADS, evidence_config, own_config, run, tiny_batch, tiny_model

from mmvg_curri import GroundingInferencer
from mmvg_curri.moments.grid import candidate_mask
from mmvg_curri.ops import MapContext

pytestmark = pytest.mark.filterwarnings("ignore:.*to a meta parameter")  # The stand-in's name.
EXTRAS = dict(
    moves={name: dict(type=f"{name.title()}Video") for name in ("roll", "crop", "pad")},
    batch_losses=dict(contrast=dict(type="InBatchContrast")),
    decoder=dict(type="ExpectedRecallDecoder", sharpness=2),
)


@pytest.fixture
def device(monkeypatch):
    if torch.cuda.is_available():
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
        yield torch.device("cuda")
    else:
        with other_device() as device:
            yield device


def test_the_device_does_not_mix_with_the_cpu(device):
    there = torch.tensor([1.0, 2.0], device=device)
    assert (2 * there).cpu().tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="device"):
        there + torch.ones(2)


@pytest.mark.parametrize("head", [*HEADS, *MORE_HEADS])
def test_each_head_answers_as_on_the_cpu_and_takes_a_step(head, device):
    prior = None if head.startswith("ABLR") else dict(type="PositionPrior")
    here = tiny_model(head, prior=prior, **EXTRAS)
    if prior:
        here.prior.learn(torch.tensor([[0.1, 0.4], [0.3, 0.9]]))
    there = copy.deepcopy(here).to(device)
    with torch.no_grad():
        answers = [model.eval().test_step(tiny_batch()) for model in (here, there)]
    # By score, since rounding may reorder windows that tie.
    best = [[row["moments"][0][2] for row in rows] for rows in answers]
    np.testing.assert_allclose(*best, atol=1e-4)
    losses = there.train()(**there.data_preprocessor(tiny_batch()), mode="loss")
    sum(losses.values()).backward()
    assert losses.keys() >= {"loss_cc", "loss_vc", "loss_ss", "loss_contrast"}
    assert 0 < float(there.backbone.project.weight.grad.norm()) < np.inf


@pytest.mark.parametrize("path", ["plain", "cropped", "tiled"])
def test_each_path_of_the_convolutions_gives_the_cpus_values(path, device):
    torch.manual_seed(0)
    here = MapContext(candidate_mask(8, [8]), 4, 5, 2, "plain").double()
    there, cells = copy.deepcopy(here).to(device), torch.randn(2, 36, 4, dtype=torch.float64)
    there.path = path
    outputs = here(cells), there(cells.to(device))
    for output in outputs:
        output.sum().backward()
    torch.testing.assert_close(outputs[0], outputs[1].cpu())
    torch.testing.assert_close(here.convs[0].weight.grad, there.convs[0].weight.grad.cpu())


@pytest.mark.parametrize("recipe", ["paper", "recommended"])
def test_the_commands_run_on_it(recipe, device, data):
    config = own_config(data)
    options = [f"default_hooks.curriculum.stages.{name}.start=1" for name in ("cc", "vc", "ss")]
    if recipe == "recommended":
        files = "annotations=dict(train='train.csv', test='test.csv'), features='features'"
        config, options = evidence_config(data), []
        text = config.read_text().replace("'ToyGroundingDataset'", f"'GroundingDataset', {files}")
        config.write_text(text)
    options += [f"{name}_dataloader.dataset.cache_mb=0" for name in ("train", "val", "test")]
    options += ["default_hooks.data_setup.resample_on_device=True"]
    command = ["train", config, "--work-dir", data / "run", "--resume", "--cfg-options", *options]
    for epochs in (3, 4):
        result = run(*command, f"train_cfg.max_epochs={epochs}")
        assert result.status == 0 and result.out.startswith("Device: "), result.err
    assert "Device: CPU" not in result.out and "resumed epoch: 3" in result.out
    checkpoint = data / "run/best.pth"
    assert run("test", checkpoint, "--dump", data / "p.jsonl").status == 0
    assert run("audit", config, checkpoint, "--out", data / "report.html").status == 0
    tested = json.loads((data / "p.jsonl").read_text().splitlines()[-1])
    for place in (device, "cpu"):
        inferencer = GroundingInferencer(checkpoint, device=place)
        answer = inferencer.ask(inferencer.encode_video(data / "features/f.npy"), tested["query"])
        assert answer.moments[0].score == pytest.approx(
            tested["pred_relevant_windows"][0][2], abs=1e-3
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_mixed_precision_learns_the_toy_data(tmp_path):
    result = run("train", "curri_na/2dtan_toy", "--amp", "--work-dir", tmp_path)
    assert float(result.out.rpartition("\nR1@0.5 ")[2].split()[0]) > 90
