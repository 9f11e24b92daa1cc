"""A stand-in for a GPU, on machines without one.

Its tensors are computed on the CPU but say that they lie elsewhere, and follow CUDA's rules: they
do not mix with CPU tensors, and do not turn into NumPy arrays. It cannot show speed or rounding.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# The one other device that every build of torch knows.
DEVICE = torch.device("meta")
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = dict(strides=held.stride(), storage_offset=held.storage_offset(), dtype=held.dtype)
        tensor = cls._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


def compute(operation, args, kwargs):
    tensors = [own for own in tree_leaves((args, kwargs)) if torch.is_tensor(own)]
    there = any(isinstance(own, Elsewhere) for own in tensors)
    asked = kwargs.get("device")
    if not there and asked != DEVICE:
        return operation(*args, **kwargs)
    strays = [own for own in tensors if not isinstance(own, Elsewhere) and own.dim()]
    if operation.overloadpacket in INDEXING:  # Indices may be on the CPU.
        strays = [own for own in strays if not any(own is index for index in args[1])]
    if there and strays and operation is not aten.copy_.default:
        raise RuntimeError(f"{operation} got tensors on two devices")
    held, options = tree_map_only(Elsewhere, lambda own: own.held, (args, kwargs))
    result = operation(*held, **options | ({"device": torch.device("cpu")} if asked else {}))
    if operation._schema.is_mutable and operation._schema.returns:
        return kwargs.get("out", args[0])
    if asked in (None, DEVICE):
        return tree_map_only(torch.Tensor, Elsewhere, result)
    return result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return compute(operation, args, kwargs or {})


class Literals(TorchFunctionMode):
    """Torch would drop the values of a list that is sent to this device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            function, args, kwargs = torch.tensor, args[1:], like(args[0]) | kwargs
        if function in (torch.tensor, torch.as_tensor) and str(kwargs.get("device")) == "meta":
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(own) if isinstance(own, list) else own for own in index)
            values = [
                torch.tensor(own, dtype=args[0].dtype) if isinstance(own, int | float) else own
                for own in args[2:]
            ]
            args = args[0], index, *values
        return function(*args, **kwargs)


def like(tensor):
    return {"dtype": tensor.dtype, "device": tensor.device}


@contextmanager
def other_device():
    """Inside, `DEVICE` holds values, and is the one that MMEngine chooses."""
    autocast, load = torch.autocast.__init__, torch.load

    def load_there(file, map_location=None, **options):
        loaded = load(file, "cpu", **options)
        there = str(map_location) == "meta"
        return tree_map_only(torch.Tensor, Elsewhere, loaded) if there else loaded

    def autocast_on_cpu(self, device_type, *args, **kwargs):
        autocast(self, "cpu", *args, **kwargs)

    with (
        patch("mmengine.device.utils.DEVICE", "meta"),
        patch.object(torch.autocast, "__init__", autocast_on_cpu),
        patch("torch.load", load_there),
        Operations(),
        Literals(),
    ):
        yield DEVICE
