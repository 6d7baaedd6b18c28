"""A stand-in for a CUDA GPU: it computes on the CPU, and refuses what CUDA would refuse.

A tensor is "on the GPU" when its storage carries a mark, so views and parameters inherit it. Such
a tensor reports the device ``cuda:0``, cannot meet a CPU tensor, and cannot become a NumPy array.
``pytest --nbmake --stand-in-gpu notebooks`` gives it to every notebook.
"""

import os
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

CUDA = torch.device("cuda", 0)
_TRANSFERS = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "is_set_to"}
_SHAPE_ONLY = {"view_as", "expand_as", "reshape_as"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def _tensors(value):
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _storage(tensor):
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _on_gpu(tensor):
    return getattr(_storage(tensor), "on_gpu", False)


def _marked(value):
    for tensor in _tensors(value):
        _storage(tensor).on_gpu = True
    return value


def _moved(tensor, to_gpu, dtype=None, copy=False):
    moved = tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != _on_gpu(tensor))
    return _marked(moved) if to_gpu else moved


def _to(tensor, *args, copy=False, **options):
    like = next(_tensors(args), None)
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **options)
    if device is not None and device.type == "meta":
        return tensor.to(*args, **options)
    stays = _on_gpu(tensor if like is None else like)
    to_gpu = stays if device is None or like is not None else device.type == "cuda"
    return _moved(tensor.to(memory_format=layout) if layout else tensor, to_gpu, dtype, copy)


def _refuse_mixing(name, args, given):
    if name in _INDEXING and _on_gpu(args[0]):  # CUDA takes indices from the host
        given = [] if name == "__setitem__" and not list(_tensors(args[1])) else _tensors(args[2:])
    if name not in _TRANSFERS and any(tensor.ndim and not _on_gpu(tensor) for tensor in given):
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu."
        )


class StandIn(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "to":
            return _to(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return _moved(args[0], name == "cuda")
        if name == "type_as":
            return _to(*args)
        given = list(_tensors((args[:1] if name in _SHAPE_ONLY else args, kwargs)))
        on_gpu = any(map(_on_gpu, given))
        if name == "__get__" and on_gpu:
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu().")
        if (device := kwargs.get("device")) is not None and name != "device":
            to_gpu = torch.device(device).type == "cuda"
            result = function(*args, **kwargs | {"device": "cpu" if to_gpu else device})
            on_gpu = to_gpu
            result = None if result is None else _moved(result, to_gpu)  # an assertion gives None
        else:
            if on_gpu and name not in ("grad", "backward", "new_tensor"):
                _refuse_mixing(name, args, given)
            result = function(*args, **kwargs)
        if on_gpu and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'.")
        if name == "grad":  # each gradient lies where its input does
            for gradient, source in zip(result, _tensors(args[1])):
                _marked(gradient if _on_gpu(source) else None)
            return result
        return _marked(result) if on_gpu and name not in _TRANSFERS else result


@contextmanager
def stand_in_gpu():
    """Inside the block, and on this thread, there seems to be a GPU, and "auto" always takes it."""
    from uqlib.rba import posterior

    answers = {
        "is_available": lambda: True,
        "is_current_stream_capturing": lambda: False,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: "stand-in GPU",
        "device": lambda device: nullcontext(),
        "manual_seed": lambda seed: None,
        "synchronize": lambda device=None: None,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: None,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **answers))
        stack.enter_context(mock.patch.dict(os.environ, UQLIB_DEVICE="cuda", UQLIB_FAST_GPU="0"))
        posterior._owners.cache_clear()  # it holds tensors by device, real or pretended
        stack.callback(posterior._owners.cache_clear)
        stack.enter_context(StandIn())
        yield


def leave_out_probes():
    """A probe always runs on the CPU, so here it would only repeat the run without the stand-in."""
    from uqlib.runs import Lab

    grid = Lab.grid
    Lab.grid = lambda *arguments, probe=(), **options: grid(*arguments, **options)
