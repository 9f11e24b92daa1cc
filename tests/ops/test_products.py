"""Both routes of the tiled path's products, and the choice between them."""

import pytest
import torch

from mmvg_curri.moments.grid import candidate_mask
from mmvg_curri.ops import MapContext, products

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@needs_onednn
@pytest.mark.parametrize("autocast", [False, True])
def test_onednn_gives_the_same_outputs_and_gradients(autocast, monkeypatch):
    torch.manual_seed(0)
    context = MapContext(candidate_mask(8, [8]), 8, 5, 2, "tiled")
    cells = torch.randn(70, 36, 8, requires_grad=True)  # Several blocks, whose gradients add up.
    calls, by_onednn = [], products._by_onednn
    monkeypatch.setattr(products, "_by_onednn", lambda *own: calls.append(own) or by_onednn(*own))
    monkeypatch.setattr(products, "_LEAST_MULTIPLIES", 1)
    results = []
    for route in ("blas", "onednn"):
        monkeypatch.setattr(products, "route", lambda route=route: route)
        with torch.autocast("cpu", enabled=autocast):
            output = context(cells)
        wanted = [cells, *context.parameters()]
        results.append([output, *torch.autograd.grad(output.square().sum(), wanted)])
        assert bool(calls) == (route == "onednn")
    for blas, onednn in zip(*results, strict=True):
        assert (blas - onednn).abs().max() < 1e-4 * blas.abs().max()


@needs_onednn
@pytest.mark.parametrize(("blas_seconds", "route"), [(1.0, "blas"), (1.2, "blas"), (2.0, "onednn")])
def test_the_clearly_faster_route_is_chosen_once(blas_seconds, route, tmp_path, monkeypatch):
    clock = [0.0]

    def taking(seconds):
        return lambda *_: clock.append(clock[-1] + seconds)

    monkeypatch.setenv("MMVG_CACHE", str(tmp_path))
    monkeypatch.setattr(products.time, "perf_counter", lambda: clock[-1])
    monkeypatch.setattr(products, "_by_onednn", taking(1.0))
    monkeypatch.setattr(products, "_by_blas", taking(blas_seconds))
    state = torch.get_rng_state()
    assert products.route.__wrapped__() == route
    assert torch.equal(state, torch.get_rng_state())
    monkeypatch.setattr(products, "_by_blas", taking(3.0 - blas_seconds))
    assert products.route.__wrapped__() == route
