import logging
import re
from types import SimpleNamespace

import pytest
from support import tiny_batch, tiny_model

from mmvg_curri import UserError
from mmvg_curri.apis.configs import load_config
from mmvg_curri.debias import Stage
from mmvg_curri.engine.curriculum_hook import CurriculumLossHook


@pytest.mark.parametrize(
    ("name", "starts", "weight"),
    [("charades_cd", dict(cc=3, vc=7, ss=18), 5), ("activitynet_cd", dict(cc=2, vc=5, ss=13), 15)],
)
def test_each_loss_starts_at_its_epoch_and_costs_nothing_before(name, starts, weight):
    hook = CurriculumLossHook(load_config(f"curri_na/2dtan_{name}").default_hooks.curriculum.stages)
    model, called, maps = tiny_model(weight=0), [], []
    for kind, negative in model.negatives.items():
        negative.register_forward_hook(lambda *_, kind=kind: called.append(kind))
    model.head.register_forward_hook(lambda _, inputs, output: maps.append(len(output["logits"])))
    for epoch in range(1, 21):
        called.clear()
        hook.before_train_epoch(SimpleNamespace(model=model, epoch=epoch - 1, logger=logging))
        losses = model(**tiny_batch(), mode="loss")
        joined = [kind for kind, start in starts.items() if epoch >= start]
        assert called == joined and maps[-1] == 5 * (1 + len(joined))
        assert list(losses) == ["loss_bce", *(f"loss_{kind}" for kind in joined)]
        assert model.weights == {kind: weight * (kind in joined) for kind in starts}


def test_a_ramp():
    assert [Stage(2, 6, ramp=3).weight_at(epoch) for epoch in range(1, 6)] == [0, 2, 4, 6, 6]


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (dict(cc={}, vc={}), "'ss' has no stage"),
        (dict(cc={}, vc={}, ss={}, sss={}), "'sss' is none"),
    ],
)
def test_stages_must_match_the_model(stages, message):
    with pytest.raises(UserError, match=message):
        CurriculumLossHook(stages).before_train(SimpleNamespace(model=tiny_model()))


def test_a_real_run_logs_each_stage_and_term(toy_run):
    log = (toy_run / "stdout.txt").read_text()
    assert re.findall(r"Epoch (\d): (\w+) joins", log) == [("2", "cc"), ("3", "vc"), ("4", "ss")]
    lines = re.findall(r"Epoch\(train\).*\n(.*)", log)
    steps = [re.findall(r"loss_(\w+)", line) for line in lines]
    assert steps == [["bce", "cc", "vc", "ss"][:count] for count in (1, 2, 3, 4)]
