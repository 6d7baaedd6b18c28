"""Which device to use, and how to get the most from a CPU.

Parameters
----------
name
    ``"auto"``, ``"cpu"``, or a CUDA device such as ``"cuda"`` or ``"cuda:1"``.
device
    The CPU, or a CUDA device whose random generator is to be seeded as well as the CPU's.
work
    The number of multiplications in one forward pass over a batch.
seed
    A whole number, 0 or more.
wanted
    If false, nothing is changed.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple

import torch

from ..networks.precision import without_autocast

#: Members train in groups of at most this many weights, so that a group's weights, activations
#: and Adam state stay in the cache for a whole epoch.
GROUP_WEIGHTS = 1_000_000
#: Smaller groups would not spread a step's overhead, and larger ones gain no more.
_SMALLEST_GROUP, _LARGEST_GROUP = 4, 25
#: More workers would only queue for the interpreter.
_MOST_WORKERS = 4
#: The multiplications in a forward step that repay a worker of their own, and that repay
#: oneDNN and several threads. Below them, overhead outweighs the arithmetic.
WORKER_WORK, LARGE_WORK = 14_000_000, 3_000_000

#: The multiplications in one forward step from which an estimator's ``"auto"`` takes a GPU.
GPU_WORK = 20_000_000

_default: ContextVar[str | None] = ContextVar("device", default=None)


def _call_on(name: str, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
    with default_device(name):
        return function(*args, **kwargs)


@cache
def _send_default_with_joblib_tasks() -> None:
    """joblib has no hook for this, and reuses its workers, so each task must bring the device."""
    from joblib import Parallel

    dispatch = Parallel.__call__

    @wraps(dispatch)
    def dispatch_on_device(parallel: Parallel, iterable: Iterable) -> Any:
        if name := _default.get():
            iterable = ((_call_on, (name, task, *args), kwargs) for task, args, kwargs in iterable)
        return dispatch(parallel, iterable)

    Parallel.__call__ = dispatch_on_device


@contextmanager
def default_device(name: str) -> Iterator[None]:
    """Inside a ``with`` block, make ``device="auto"`` mean ``name``.

    This also applies to every task that the block gives to joblib, in threads or processes, as
    scikit-learn's ``n_jobs`` and ``runs.Lab.grid`` do. For that purpose the first call wraps
    ``joblib.Parallel``, which behaves as before outside the block. It does not apply to a thread or
    process that you start in another way: for those, set the environment variable ``UQLIB_DEVICE``.
    """
    _send_default_with_joblib_tasks()
    token = _default.set(name)
    try:
        yield
    finally:
        _default.reset(token)


def resolve_device(name: str | torch.device = "auto", work: float = math.inf) -> torch.device:
    """The ``torch.device`` that ``name`` stands for.

    ``"auto"`` means the device set by :func:`default_device`, or else by the environment variable
    ``UQLIB_DEVICE``. If neither is set, it means a CUDA GPU if there is one and ``work`` is at
    least 20 million multiplications, and otherwise the CPU. Other kinds of device, such as
    ``"mps"`` and ``"xpu"``, raise an error.
    """
    if name == "auto":
        name = _default.get() or os.environ.get("UQLIB_DEVICE") or "auto"
    if name == "auto":
        name = "cuda" if work >= GPU_WORK and torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(f"Unknown device {name!r}. Use 'auto', 'cpu' or 'cuda'.") from None
    if device.type not in ("cpu", "cuda"):
        raise ValueError(
            f"uqlib trains on 'cpu' and 'cuda', not on {name!r}: some of its models need float64 "
            "and solvers that other devices may lack. Use device='cpu'."
        )
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA device here. Use device='auto' or 'cpu'.")
    return device


def takes_fast_steps(device: torch.device) -> bool:
    """Always on the CPU. Elsewhere only with ``UQLIB_FAST_GPU=1``: no GPU has run them yet."""
    return device.type == "cpu" or os.environ.get("UQLIB_FAST_GPU") == "1"


@contextmanager
def seeded(seed: int, device: str | torch.device = "cpu") -> Iterator[None]:
    """Seed PyTorch's global generators inside the block, and restore them afterwards."""
    device = torch.device(device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(int(seed))
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(int(seed))
        yield


@contextmanager
def plain_torch() -> Iterator[None]:
    """float32 on the CPU by default, with no autocast or inference mode, inside the block.

    The caller may have set any of these for other work. The process-wide switches for TF32 stay.
    """
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    # A device's context slows every operation, so it is entered only if it changes something.
    on_cpu = nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")
    try:
        with on_cpu, torch.inference_mode(False), without_autocast("cpu"), without_autocast("cuda"):
            yield
    finally:
        torch.set_default_dtype(before)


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
def fast_products(wanted: bool = True) -> Iterator[None]:
    """Inside a ``with`` block, multiply float32 matrices with oneDNN, if that loses no precision.

    PyTorch's default library, MKL, runs at half speed on AMD's AVX-512 processors. The only way to
    choose oneDNN instead is a setting that also allows bfloat16, which oneDNN uses only on
    processors with AMX instructions. So the setting is changed only on processors without AMX, and
    only after a trial product has come out in full precision. The setting is global, and the last
    thread to leave the block restores it.
    """
    with _lock:
        use = wanted and _onednn_is_exact()
        if use:
            _previous.append(_onednn.fp32_precision)
            _onednn.fp32_precision = "bf16"
    try:
        yield
    finally:
        if use:
            with _lock:
                _onednn.fp32_precision = _previous.pop()


class Plan(NamedTuple):
    """How to train a stack."""

    groups: int
    workers: int  #: how many groups train at once
    threads: int  #: PyTorch's threads for each worker
    large: bool = False  #: whether its products are known to be large enough to gain from oneDNN


def share_out(members: int, weights: int, batch_size: int) -> Plan:
    """The plan on a CPU.

    A group on each core beats every core on each small operation, since much of a step is
    serial.
    """
    cores, work = torch.get_num_threads(), members * weights * batch_size
    workers = max(1, min(cores, _MOST_WORKERS, members, work // WORKER_WORK))
    group_size = min(max(GROUP_WEIGHTS // weights, _SMALLEST_GROUP), _LARGEST_GROUP)
    groups = min(members, workers * math.ceil(members / group_size / workers))
    large = work > LARGE_WORK
    return Plan(groups, workers, cores // workers if large else 1, large)


def in_threads(tasks: Sequence[Iterator[Any]], workers: int, threads: int) -> list[Any]:
    """Run each iterator to its end, and give its last item. Ctrl-C stops them all at once."""
    before, stopped = torch.get_num_threads(), threading.Event()

    def finish(task: Iterator[Any]) -> Any:
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        for item in task:  # noqa: B007
            if stopped.is_set():
                break
        return item

    try:
        if workers == 1:
            return [finish(task) for task in tasks]
        with ThreadPoolExecutor(workers) as pool:
            try:
                return list(pool.map(finish, tasks))
            finally:
                stopped.set()
    finally:
        if threads != before:
            torch.set_num_threads(before)
