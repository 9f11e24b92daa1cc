from types import SimpleNamespace

import pytest
import torch
from support import query

from mmvg_curri.debias.false_negatives import SimilarSentenceFilter
from mmvg_curri.debias.moves import CropVideo, PadVideo, RollVideo
from mmvg_curri.debias.negatives import CrossVideoClipNA, CrossVideoNA, SelfShuffleNA

IDS = torch.tensor([7, 3, 7, 5])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def labelled_clips(rows=4, count=64, width=2):
    """Clip k of row r holds 1 + 1000 r + k."""
    values = 1.0 + 1000 * torch.arange(rows)[:, None] + torch.arange(count)
    return values[..., None].repeat(1, 1, width)


def origin(clips):
    return (clips[..., 0].long() - 1) // 1000, (clips[..., 0].long() - 1) % 1000


@pytest.mark.parametrize("kind", [CrossVideoClipNA, CrossVideoNA])
def test_cross_video_clips_keep_their_time_and_come_from_another_video(kind):
    clips, rows, sources = kind(num_negatives=30)(labelled_clips(), IDS)
    donors, times = origin(clips)
    assert rows.tolist() == sorted([0, 1, 2, 3] * 30)
    assert torch.equal(donors, sources) and (times == torch.arange(64)).all()
    seen = [set(donors[rows == row].flatten().tolist()) for row in range(4)]
    assert seen == [{1, 3}, {0, 2, 3}, {1, 3}, {0, 1, 2}]
    mixed = (donors != donors[:, :1]).any(dim=1)
    assert mixed.all() if kind is CrossVideoClipNA else not mixed.any()


@pytest.mark.parametrize("kind", [CrossVideoClipNA, CrossVideoNA])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_batch_of_one_video_has_no_cross_video_negative(kind, rows):
    negatives = kind()(labelled_clips(rows), torch.zeros(rows, dtype=torch.long))
    assert negatives.clips.shape == (0, 64, 2) and len(negatives.rows) == 0


def test_barred_donors_are_not_drawn():
    allowed = torch.zeros(4, 4, dtype=torch.bool)
    allowed[0] = torch.tensor([True, False, True, True])
    _, rows, sources = CrossVideoClipNA()(labelled_clips(), IDS, allowed)
    assert rows.tolist() == [0] and (sources == 3).all()


def test_self_shuffle_permutes_the_own_clips():
    donors, times = origin(SelfShuffleNA(mask_ratio=0)(labelled_clips(), IDS).clips)
    assert (donors == torch.arange(4)[:, None]).all()
    assert (times.sort().values == torch.arange(64)).all()
    assert len({tuple(order) for order in [*times.tolist(), range(64)]}) == 5


@pytest.mark.parametrize("ratio", [0.1, 0.55, 1.0])
def test_the_mask_zeroes_single_values_without_rescaling(ratio):
    original = torch.full((3, 63, 1001), 2.0)
    clips = SelfShuffleNA(mask_ratio=ratio)(original, IDS[:3]).clips
    assert set(clips.unique().tolist()) <= {0, 2} and (original == 2).all()
    zero = (clips == 0).float()
    assert zero.mean() == pytest.approx(ratio, abs=0.005)
    assert (zero.mean(dim=2) - ratio).abs().max() < 0.08
    assert (zero[..., 1:] * zero[..., :-1]).mean() == pytest.approx(ratio**2, abs=0.005)


@pytest.mark.parametrize("move", [RollVideo(), CropVideo(0.3), PadVideo()])
def test_labels_follow_the_moved_clips(move):
    windows = torch.tensor([[[0.125, 0.25], [0.5, 0.625]]]).repeat(200, 1, 1)
    clips, moved = move(labelled_clips(200), windows)
    donors, times = origin(clips)
    assert (donors == torch.arange(200)[:, None]).all()
    assert moved[:, 0, 0].std() > 0.03 and ((0 <= moved) & (moved <= 1)).all()
    centres = (torch.arange(64) + 0.5) / 64
    for index, (start, end) in enumerate([(8, 16), (32, 40)]):
        labelled = (moved[:, index, :1] < centres) & (centres < moved[:, index, 1:])
        assert torch.equal(labelled, (start <= times) & (times < end))


def test_rolling_reaches_every_place_and_spares_a_whole_video():
    windows = torch.tensor([[[0.0, 0.25]]] * 500 + [[[0.0, 1.0]]])
    moved = RollVideo()(labelled_clips(501, 8), windows)[1]
    assert (moved[:-1, 0, 0] * 8).unique().tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert moved[-1].tolist() == [[0, 1]]


def test_the_filter_knows_sentences_outside_the_batch():
    told = [("a", "person opens door"), ("b", "person eats food"), ("c", "person reads book")]
    batch = [query(video=video, sentence=sentence) for video, sentence in told]
    bar = SimilarSentenceFilter()
    bar.fit(
        {"train": SimpleNamespace(queries=[*batch, query(video="b", sentence="opening doors")])}
    )
    assert bar(batch).tolist() == [[False, False, True], [True, False, True], [True, True, False]]
