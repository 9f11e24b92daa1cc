"""Process-wide settings that make training on a CPU faster. Only the commands apply them."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_cpu() -> None:
    """Flush denormal floats, and keep glibc from handing back pages that the next step needs."""
    # Negatives push scores towards zero, where denormals are many times slower.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
