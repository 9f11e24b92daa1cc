"""Against outputs recorded from the Moment-DETR release."""

import re

import numpy as np
import pytest
import torch

from mmvg_curri.models import Grounder

NAMES = {
    r"transformer\.(en|de)coder\.layers": r"head.\1coder",
    r"transformer\.decoder\.norm": "head.norm",
    r"span_embed\.layers\.(\d)": lambda found: f"head.spans.{2 * int(found[1])}",
    "class_embed": "head.classes",
    "saliency_proj": "head.saliency",
    r"query_embed\.weight": "head.queries",
    "input_vid_proj": "backbone.layers",
    "input_txt_proj": "text_encoder.layers",
    "LayerNorm": "0",
    r"net\.1": "2",
}
WEIGHTS = dict(span=10, giou=1, label=4, saliency=1)


def ours(name):
    for pattern, replacement in NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name.removeprefix("weights/")


def test_logits_windows_and_every_loss_term(shared):
    with np.load(shared / "cases/moment_detr/narrow.npz") as archive:
        case = {key: torch.from_numpy(archive[key]) for key in archive}
    both = dict(channels=16, num_layers=2, norm=True)
    model = Grounder(
        dict(both, type="ProjectionBackbone", in_channels=12, num_units=20, positions=True),
        dict(both, type="ProjectionTextEncoder", words=dict(type="RandomWords", width=10)),
        dict(type="MomentDETR", channels=16, num_units=20, num_heads=2, feedforward=32, dropout=0),
    )
    weights = {ours(name): value for name, value in case.items() if name.startswith("weights/")}
    model.load_state_dict(
        weights | model.text_encoder.words.state_dict(prefix="text_encoder.words.")
    )
    text = model.text_encoder.encode(case["words"], case["lengths"])
    output = model.score(model.encode_video(case["clips"]), text)
    for own, theirs in [
        ("classes", "class_logits"),
        *zip(*[["centre_width", "saliency"]] * 2, strict=True),
    ]:
        torch.testing.assert_close(output[own], case[theirs], atol=1e-4, rtol=0)

    real = torch.arange(3) < case["window_counts"][:, None]
    windows = torch.where(real[..., None], case["windows"], case["windows"][:, :1]).float()
    model.head.saliency_pairs = lambda _: (case["inside"], case["outside"])
    terms = {
        name: values.mean().item() for name, values in model.head.loss(output, windows).items()
    }
    assert terms.keys() == {name for name in case if name.startswith("loss_")}
    assert real.sum(dim=1).max() > 1 and sum(terms.values()) == pytest.approx(
        case["loss"].item(), abs=1e-4
    )
    for name, value in terms.items():
        assert value / WEIGHTS[name.split("_")[1]] == pytest.approx(case[name].item(), abs=1e-4)
