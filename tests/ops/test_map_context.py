"""Every path of the context stack computes the function of the plain one."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmvg_curri.ops import MapContext

FAST_PATHS = ["cropped", "tiled"]
PATHS = ["plain", *FAST_PATHS]

# N, scales, kernel size, layers.
SMALL = (16, [16], 3, 2)
CHARADES = (16, [16], 5, 8)
ACTIVITYNET = (64, [16, 8, 8], 9, 4)
TACOS = (128, [16, 8, 8, 8], 5, 8)
ODD_SHAPES = [
    (1, [1], 3, 1),
    (5, [2], 1, 3),
    (7, [7], 2, 2),
    (9, [9], 4, 4),
    (13, [3, 2], 5, 3),
    (9, [9], 6, 2),
    (10, [4, 3], 7, 3),
    (12, [12], 8, 2),
    (6, [6], 13, 2),
]


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, threads that wait for each other make small tensors slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def candidates(size, scales):
    mask = torch.zeros(size, size, dtype=torch.bool)
    length = 0
    for level, diagonals in enumerate(scales):
        for _ in range(diagonals):
            length += 2**level
            for start in range(0, size - length + 1, 2**level):
                mask[start, start + length - 1] = True
    return mask


def build(mask, kernel_size, num_layers, channels=4, batch=2, dtype=torch.float64):
    """A stack and an input. The weights are large, so that the input reaches the output."""
    torch.manual_seed(0)
    context = MapContext(mask, channels, kernel_size, num_layers).to(dtype)
    for conv in context.convs:
        torch.nn.init.normal_(conv.weight, std=kernel_size * (2 / channels) ** 0.5)
        torch.nn.init.uniform_(conv.bias, 0.1, 1)
    return context, torch.randn(batch, int(mask.sum()), channels, dtype=dtype, requires_grad=True)


def build_shape(shape, **options):
    size, scales, kernel_size, num_layers = shape
    return build(candidates(size, scales), kernel_size, num_layers, **options)


def output_and_gradients(context, cells, path):
    context.path = path
    output = context(cells)
    probe = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    leaves = [tensor for tensor in (cells, *context.parameters()) if tensor.requires_grad]
    return [output, *torch.autograd.grad((output * probe).sum(), leaves)]


def assert_all_close(actual, expected, tolerance=1e-10):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


def assert_paths_agree(context, cells):
    expected = output_and_gradients(context, cells, "plain")
    for path in FAST_PATHS:
        assert_all_close(output_and_gradients(context, cells, path), expected)


@pytest.mark.parametrize("path", PATHS)
def test_one_layer_worked_by_hand(path):
    # The map is [[1, 2], [0, 3]], and every window holds all three live cells.
    context = MapContext(candidates(2, [2]), 1, 3, 1, path)
    kernel = torch.tensor([[1.0, 2, 3], [4, 5, 6], [7, -9, 9]])
    context.load_state_dict(
        {"convs.0.weight": kernel[None, None], "convs.0.bias": torch.tensor([1.0])}
    )
    output = context(torch.tensor([[[1.0], [2], [3]]]))
    # 5 + 12 + 27 + 1 = 45; 4 + 10 - 27 + 1 < 0; 1 + 4 + 15 + 1 = 21.
    assert output.flatten().tolist() == pytest.approx([45 / 3, 0, 21 / 3], abs=1e-4)


@pytest.mark.parametrize("path", PATHS)
def test_two_layers_worked_by_hand(path):
    # The map [[1, 2], [0, 3]] grows to the window means [[1, 1.5, 2], [1, 2, 2.5], [-, 3, 3]].
    # The corner is dead, so the last layer does not count it.
    context = MapContext(candidates(2, [2]), 1, 2, 2, path)
    for conv in context.convs:
        torch.nn.init.ones_(conv.weight)
        torch.nn.init.zeros_(conv.bias)
    output = context(torch.tensor([[[1.0], [2], [3]]]))
    assert output.flatten().tolist() == pytest.approx([5.5 / 4, 8 / 4, 10.5 / 4], abs=1e-5)


@pytest.mark.parametrize("shape", [SMALL, CHARADES, ACTIVITYNET, *ODD_SHAPES], ids=str)
def test_outputs_and_gradients_equal_plain_in_float64(shape):
    assert_paths_agree(*build_shape(shape))


def test_tacos_equals_plain_in_float64():
    assert_paths_agree(*build_shape(TACOS, channels=3, batch=1))


@pytest.mark.parametrize("batch", [1, 60, 300])
def test_any_split_into_blocks_equals_plain(batch):
    assert_paths_agree(*build_shape((8, [8], 3, 2), batch=batch))


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    size=st.integers(1, 14),
    density=st.sampled_from([0.0, 0.05, 0.3, 1.0]),
    kernel_size=st.integers(1, 7),
    num_layers=st.integers(1, 3),
    channels=st.integers(1, 5),
    seed=st.integers(0, 1000),
)
def test_any_mask_equals_plain(size, density, kernel_size, num_layers, channels, seed):
    mask = torch.rand(size, size, generator=torch.Generator().manual_seed(seed)) < density
    mask.view(-1)[seed % size**2] = True
    num_layers += num_layers * (kernel_size - 1) % 2
    assert_paths_agree(*build(mask, kernel_size, num_layers, channels))


def test_tiled_gradients_match_finite_differences():
    context, cells = build_shape((3, [3], 3, 2), channels=2, batch=1)
    context.path = "tiled"
    assert torch.autograd.gradcheck(
        lambda cells, *_: context(cells), (cells, *context.parameters())
    )


@pytest.mark.parametrize("shape", [SMALL, CHARADES, ACTIVITYNET, *ODD_SHAPES], ids=str)
def test_float32_error_is_small(shape):
    context, cells = build_shape(shape, channels=16, batch=1, dtype=torch.float32)
    with torch.no_grad():
        context.path = "plain"
        expected = context(cells)
        context.path = "tiled"
        assert_all_close([context(cells)], [expected], 3e-5)


@pytest.mark.parametrize("path", [*PATHS, "auto"])
def test_empty_batch(path):
    context, cells = build_shape(SMALL, batch=0)
    output, _, *gradients = output_and_gradients(context, cells, path)
    assert output.shape == cells.shape
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("frozen", ["weights", "first layer", "cells"])
def test_frozen_tensors(frozen):
    context, cells = build_shape(SMALL)
    parts = {"weights": context, "first layer": context.convs[0], "cells": cells}
    parts[frozen].requires_grad_(False)
    assert_paths_agree(context, cells)


def test_several_calls_before_one_backward():
    context, cells = build_shape(SMALL, batch=3)

    def gradients(path):
        context.path = path
        loss = context(cells[:1]).sum() + context(context(cells.flip(1))).square().sum()
        leaves = [cells, *context.parameters()]
        first = torch.autograd.grad(loss, leaves, retain_graph=True)
        return [*first, *torch.autograd.grad(loss, leaves)]

    assert_all_close(gradients("tiled"), gradients("plain"))


@pytest.mark.parametrize("path", PATHS)
def test_caller_tensors_are_left_alone(path):
    context, cells = build_shape(SMALL, batch=1)
    context.path = path
    grad = torch.ones_like(cells)
    before = copy.deepcopy([cells, grad, *context.parameters()])
    context(cells).mul_(2).backward(grad)
    assert all(map(torch.equal, before, [cells, grad, *context.parameters()]))


def test_channels_last_weights_and_strided_cells():
    context, cells = build_shape(SMALL)
    assert_paths_agree(context.to(memory_format=torch.channels_last), cells.mT.contiguous().mT)


def test_training_after_inference_mode():
    context, cells = build_shape((6, [6], 11, 2))
    with torch.inference_mode():
        for path in PATHS:
            context.path = path
            assert not context(cells).requires_grad
    assert_paths_agree(context, cells)


def test_a_copy_gives_the_same_bits_on_two_threads():
    torch.set_num_threads(2)
    context, cells = build_shape(SMALL, channels=32, batch=64, dtype=torch.float32)
    first = output_and_gradients(context, cells, "tiled")
    second = output_and_gradients(copy.deepcopy(context), cells, "tiled")
    assert all(map(torch.equal, first, second))


def test_no_uninitialised_memory_is_read():
    # In deterministic mode, PyTorch fills new buffers with NaN.
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        assert_paths_agree(*build_shape(SMALL, batch=40))
    finally:
        torch.use_deterministic_algorithms(before)


@pytest.mark.parametrize(("path", "tolerance"), [("plain", 0.05), ("cropped", 0.05), ("tiled", 0)])
def test_bfloat16_autocast(path, tolerance):
    context, cells = build_shape(SMALL, channels=16, dtype=torch.float32)
    cells = cells.detach().bfloat16().requires_grad_()
    context.path = path
    expected = context(cells.float())
    with torch.autocast("cpu", torch.bfloat16):
        output, *gradients = output_and_gradients(context, cells, path)
    assert_all_close([output], [expected], tolerance)
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("path", [*PATHS, "auto"])
def test_no_value_is_read_on_the_host(path):
    # Meta tensors have no values, so anything that would wait for a GPU fails on them.
    context, cells = build_shape(SMALL)
    context.path = path
    context.to("meta")(cells.detach().to("meta").requires_grad_()).sum().backward()


def test_state_dict_holds_the_convolutions_alone():
    context, _ = build_shape(SMALL)
    names = ["convs.0.weight", "convs.0.bias", "convs.1.weight", "convs.1.bias"]
    assert list(context.state_dict()) == names


@pytest.mark.parametrize(
    ("shape", "channels", "batch", "device", "path"),
    [
        (SMALL, 64, 64, "cpu", "tiled"),
        (SMALL, 64, 1, "cpu", "plain"),
        (SMALL, 8, 64, "cpu", "plain"),
        (CHARADES, 8, 4, "cpu", "cropped"),
        (CHARADES, 128, 1, "cpu", "tiled"),
        (CHARADES, 128, 64, "cuda", "cropped"),
        (ACTIVITYNET, 64, 1, "cpu", "tiled"),
    ],
)
def test_auto_chooses_by_shape_and_device(shape, channels, batch, device, path):
    context, _ = build_shape(shape, channels=channels)
    assert context.resolve_path(batch, torch.device(device)) == path


@pytest.mark.parametrize(("batch", "path"), [(1, "cropped"), (64, "tiled")])
def test_auto_under_autocast(batch, path):
    context, _ = build_shape(SMALL, channels=64)
    with torch.autocast("cpu", torch.bfloat16):
        assert context.resolve_path(batch, torch.device("cpu")) == path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path": "fast"}, "unknown context path 'fast'"),
        ({"kernel_size": 4, "num_layers": 3}, "whole number"),
        ({"num_layers": 0}, "at least 1"),
        ({"mask": torch.ones(2, 3, dtype=torch.bool)}, r"shape \(N, N\)"),
        ({"mask": torch.zeros(2, 2, dtype=torch.bool)}, "no candidate"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"mask": candidates(4, [4]), "channels": 2, "kernel_size": 3, "num_layers": 2}
    with pytest.raises(ValueError, match=message):
        MapContext(**arguments | change)


def test_bad_calls():
    context, cells = build_shape(SMALL)
    with pytest.raises(ValueError, match=r"shape \(B, 136, 4\)"):
        context(cells[:, 1:])
    context.path = "fast"
    with pytest.raises(ValueError, match="unknown context path"):
        context(cells)
