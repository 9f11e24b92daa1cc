import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmvg_curri.moments.density import MomentDensity
from mmvg_curri.moments.grid import candidate_mask, candidate_spans, span_maximum
from mmvg_curri.moments.iou import temporal_iou
from mmvg_curri.moments.nms import temporal_nms

window = st.tuples(st.integers(0, 12), st.integers(0, 12))


def iou_by_counting(first, second):
    first, second = set(range(*first)), set(range(*second))
    return len(first & second) / max(len(first | second), 1)


@given(window, window, st.sampled_from([np.array, torch.tensor]))
def test_iou_is_the_share_of_common_seconds(first, second, array):
    iou = temporal_iou(array([float(t) for t in first]), array([float(t) for t in second]))
    assert float(iou) == pytest.approx(iou_by_counting(first, second))


@given(
    st.lists(st.tuples(window, st.integers(-3, 3)), min_size=1, max_size=12),
    st.sampled_from([0.0, 0.45, 0.5, 1.0]),
    st.booleans(),
)
def test_nms_equals_the_greedy_loop(scored, threshold, shared_candidates):
    kept = []
    for index in sorted(range(len(scored)), key=lambda i: -scored[i][1]):
        own = scored[index][0]
        if own[1] > own[0] and all(iou_by_counting(own, scored[k][0]) <= threshold for k in kept):
            kept.append(index)
    # In twelfths, which floats do not hold exactly: a tie must still be a tie.
    windows = torch.tensor([own for own, _ in scored]).double() / 12
    scores = torch.tensor([[score for _, score in scored]]).double()
    picks = temporal_nms(windows if shared_candidates else windows[None], scores, threshold, 5)
    assert picks[0].tolist() == (kept + [-1] * 5)[:5]


@pytest.mark.parametrize(
    ("units", "scales", "count"),
    [(16, [16], 136), (64, [16, 8, 8], 1104), (128, [16, 8, 8, 8], 2548)],
)
def test_published_grids(units, scales, count):
    assert candidate_mask(units, scales).sum() == count


@given(st.integers(1, 40), st.lists(st.integers(1, 9), min_size=1, max_size=4))
def test_grid_holds_each_level_at_its_step(units, scales):
    steps = [2**level for level, count in enumerate(scales) for _ in range(count)]
    expected = sorted(
        [start, start + length]
        for length, step in zip(np.cumsum(steps), steps, strict=True)
        for start in range(0, units - length + 1, step)
    )
    assert candidate_spans(candidate_mask(units, scales)).tolist() == expected


@given(st.integers(1, 20))
def test_span_maximum_and_its_gradient(count):
    torch.manual_seed(count)
    units = torch.randn(count, 2, 3, requires_grad=True)
    spans = candidate_spans(candidate_mask(count, [count]))
    ours = span_maximum(units, spans)
    plain = torch.stack([units[start:end].amax(dim=0) for start, end in spans])
    weights = torch.randn_like(ours)
    assert torch.equal(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(x, units, weights) for x in (ours, plain)))


@pytest.mark.parametrize("count", [1, 2, 50])
def test_density_of_identical_moments_peaks_there(count):
    density = MomentDensity(np.tile([0.0, 0.3], (count, 1)))
    assert density(np.array([0.0, 0.3])) > 100 * density(np.array([0.5, 0.9]))
