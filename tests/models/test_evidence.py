import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import query

from mmvg_curri import UserError
from mmvg_curri.models import AttentionTextEncoder, ComponentBackbone, EncodedText, EvidenceHead
from mmvg_curri.models.component_backbone import changes
from mmvg_curri.models.members import MemberConv


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def fitted(clips, **options):
    backbone = ComponentBackbone(clips.shape[2], 8, clips.shape[1], members=2, **options)
    train = SimpleNamespace(video_ids=range(len(clips)), clips=lambda row: clips[row].numpy())
    backbone.fit({"train": train})
    return backbone.eval()


def text(sentence):
    return EncodedText(sentence[:, None], torch.ones(len(sentence), 1, dtype=bool), sentence)


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 5), (5, 2)])
def test_a_member_convolution_is_a_grouped_one_with_repeated_edges(inputs, outputs):
    conv, values = MemberConv(3, inputs, outputs, 9, 3, dilation=2), torch.randn(3, inputs, 4, 9)
    if conv.shifts_inputs:
        weight = conv.mix.weight.view(3, outputs, 3, inputs).transpose(2, 3)
    else:
        weight = conv.mix.weight.view(3, 3, outputs, inputs).permute(0, 2, 3, 1)
    padded = F.pad(values.flatten(0, 1).transpose(0, 1), (2, 2), mode="replicate")
    wanted = F.conv1d(padded, weight.flatten(0, 1), dilation=2, groups=3)
    torch.testing.assert_close(conv(values).flatten(0, 1).transpose(0, 1), wanted)


def test_the_components_are_centred_uncorrelated_and_half_whitened():
    clips = torch.randn(50, 8, 6) @ torch.randn(6, 6) + 3
    clips[..., 0] = 1  # A feature that never varies.
    backbone = fitted(clips, components=4)
    found = ((clips - backbone.mean) @ backbone.axes).flatten(0, 1).numpy()
    roots = np.sqrt(np.linalg.eigvalsh(np.corrcoef(clips.flatten(0, 1)[:, 1:].T))[::-1][:4])
    np.testing.assert_allclose(found.T @ found / 400, np.diag(roots / roots.mean()), atol=1e-3)
    with pytest.raises(UserError, match="never fitted"):
        ComponentBackbone(6, num_units=8)(clips)


def test_the_curves_of_change_peak_at_the_cut():
    units = torch.eye(2).repeat_interleave(3, dim=0)[None]
    near, wide = changes(units, (1, 2))[:, 0].tolist()
    assert near == [-1, -1, -1, 0, -1, -1]
    assert wide == pytest.approx([-1, -1, -(0.5**0.5), 0, -(0.5**0.5), -1])


def test_the_evidence_moves_with_the_video():
    clips = torch.randn(1, 1, 6).repeat(2, 64, 1)
    clips[0, 20:26] = clips[1, 35:41] = torch.randn(6, 6)
    backbone = fitted(torch.randn(9, 64, 6), keep_changes=True, keep_clips=True)
    head = EvidenceHead(8, 64, members=2)
    for weight in head.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    logits = head(backbone(clips), text(torch.randn(1, 14).expand(2, -1)))["logits"]
    maps = torch.zeros(2, 64, 64)
    maps[:, head.pairs[:, 0], head.pairs[:, 1]] = logits
    assert logits.std() > 1
    torch.testing.assert_close(maps[0, :49, :49], maps[1, 15:, 15:], atol=2e-3, rtol=1e-4)
    with pytest.raises(UserError, match="keep_clips and keep_words go together"):
        head(backbone(clips), text(torch.randn(2, 8)))


def test_a_moments_score_and_the_loss_by_hand():
    head = EvidenceHead(2, 2, members=2, target_spread=1)
    start, end, inside = [1.0, 2], [30.0, 40], [500.0, 600]
    scores = torch.tensor(start + end + inside) @ head.readout
    assert scores.tolist() == pytest.approx([531, 41 + 1100 / 2**0.5, 642])
    # The label is moment (0, 0). The others are one unit off at one end, and at both.
    target = torch.tensor([0, -0.5, -1]).softmax(dim=0)
    chances = torch.tensor([[[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]]])
    output = dict(logits=torch.zeros(1, 3), deviations=chances.log())
    for windows in ([[0, 0.5]], [[0, 0.5]] * 3):
        loss = head.loss(output, torch.tensor([windows]))["loss_moment"]
        assert loss.item() == pytest.approx(-(chances.log() @ target).mean().item())
    assert head.negative_loss(output, "l1").item() == pytest.approx((1 / 6 + 4 / 15) / 2)


def test_padding_and_word_order_do_not_reach_the_sentence():
    encoder = AttentionTextEncoder(dict(type="RandomWords", width=5), 8, 2, keep_words=True).eval()
    encoder.words.fill(encoder.words.look_up({"a", "b", "c"}))
    together = encoder([query(sentence=words) for words in ("a b", "c c a b")])
    alone = encoder([query(sentence="b a")])
    torch.testing.assert_close(together.sentence[:1], alone.sentence)
    assert alone.sentence.norm().item() == pytest.approx(math.sqrt(3))
    assert together.words.shape == (2, 4, 8) and not together.words[0, 2:].any()
