"""Which device to use, and how to get the most from a CPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

_default: ContextVar[str] = ContextVar("device", default="auto")


@contextmanager
def default_device(name: str) -> Iterator[None]:
    """Make ``device="auto"`` mean ``name`` inside the block."""
    token = _default.set(name)
    try:
        yield
    finally:
        _default.reset(token)


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """The device that ``name`` stands for. ``"auto"`` is CUDA if it is there, else the CPU."""
    name = _default.get() if name == "auto" else name
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"Unknown device {name!r}. Use 'auto', 'cpu' or 'cuda'.") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA device here. Use device='auto' or 'cpu'.")
    return device


_onednn: Any = getattr(torch.backends.mkldnn, "matmul", None)
_lock = threading.Lock()
_previous: list[str] = []


@cache
def _onednn_is_exact() -> bool:
    """Whether leave to use bfloat16 still gives float32 products here."""
    has_tiles = getattr(torch.cpu, "_is_amx_tile_supported", lambda: True)()
    if _onednn is None or has_tiles or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    a = torch.rand(4, 256, 256, generator=torch.Generator().manual_seed(0)) - 0.5
    before, _onednn.fp32_precision = _onednn.fp32_precision, "bf16"
    try:
        return bool(((a @ a).double() - a.double() @ a.double()).abs().max() < 1e-4)
    finally:
        _onednn.fp32_precision = before


@contextmanager
def fast_products() -> Iterator[None]:
    """Send float32 matrix products to oneDNN, where that loses no precision.

    MKL, PyTorch's default, runs at half speed on AMD's AVX-512 processors. The only switch to
    oneDNN is the one that permits bfloat16, a permission that oneDNN takes up only on AMX tiles.
    So it is set only without those, and after a trial product has come out in full precision.
    The switch is global: the last thread to leave restores it.
    """
    with _lock:
        use = _onednn_is_exact()
        if use:
            _previous.append(_onednn.fp32_precision)
            _onednn.fp32_precision = "bf16"
    try:
        yield
    finally:
        if use:
            with _lock:
                _onednn.fp32_precision = _previous.pop()
