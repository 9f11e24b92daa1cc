"""The batched matrix products that take most of the tiled path's time, by BLAS or by oneDNN.

Torch's BLAS is as fast as oneDNN on most CPUs, but half as fast on some of AMD's. Their names and
instruction sets do not tell which, so the two are timed.
"""

import platform
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from mmvg_curri.utils.files import cached_file, fingerprint

# oneDNN takes one matrix a call. Below this many multiplies, the calls cost more than they gain.
_LEAST_MULTIPLIES = 2**24
# oneDNN has to copy its operands, which a busy machine's noise must not hide.
_LEAST_SPEEDUP = 1.3


def multiply(left: Tensor, right: Tensor, out: Tensor, add: bool = False) -> Tensor:
    """Write (P, M, K) times (P, K, N) to the (P, M, N) `out`, or `add` it, outside autograd."""
    large = left[0].numel() * right.shape[2] >= _LEAST_MULTIPLIES
    if large and left.is_cpu and left.dtype == torch.float32 and route() == "onednn":
        return _by_onednn(left, right, out, add)
    return _by_blas(left, right, out, add)


@cache
def route() -> str:
    """Either "blas" or "onednn". The choice is kept on disk, so a rerun rounds the same way."""
    if not torch.backends.mkldnn.is_available():
        return "blas"
    machine = platform.node(), torch.backends.cpu.get_cpu_capability(), torch.__version__
    return cached_file(f"products-{fingerprint(*machine)}.txt", _write_faster_route).read_text()


def _write_faster_route(path: Path) -> None:
    left, right, out = torch.ones(3, 4, 512, 512, dtype=torch.float32, device="cpu")

    def seconds(product: Callable[..., Tensor]) -> float:
        start = time.perf_counter()
        product(left, right.mT, out, False)
        return time.perf_counter() - start

    turns = [(seconds(_by_blas), seconds(_by_onednn)) for _ in range(8)]
    blas, onednn = map(min, zip(*turns, strict=True))
    path.write_text("onednn" if blas > _LEAST_SPEEDUP * onednn else "blas")


def _by_blas(left: Tensor, right: Tensor, out: Tensor, add: bool) -> Tensor:
    return out.baddbmm_(left, right) if add else torch.bmm(left, right, out=out)


def _by_onednn(left: Tensor, right: Tensor, out: Tensor, add: bool) -> Tensor:
    write = Tensor.add_ if add else Tensor.copy_
    with torch.autocast("cpu", enabled=False):
        for rows, columns, target in zip(left, right, out, strict=True):
            write(target, F.linear(rows.contiguous().to_mkldnn(), columns.T).to_dense())
    return out
