"""CUDA graphs: a step's hundreds of small kernels are recorded once, and replayed in one launch.

A replay runs no Python. So it is used only for networks built wholly of the library's own parts,
whose steps are known to depend on nothing but tensors.
"""

import gc
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from ..networks.backprop import is_untouched
from .hardware import takes_fast_steps

#: The steps that run plainly first, so that every array and library handle exists.
WARM_UP = 3

_PLAIN = (nn.Sequential, nn.Identity, nn.GELU, nn.Dropout)


def can_replay(module: nn.Module, device: torch.device) -> bool:
    """Whether the module's step may be recorded."""
    if device.type != "cuda" or not takes_fast_steps(device):
        return False
    return all(
        (type(layer).__module__.startswith("uqlib.") or type(layer) in _PLAIN)
        and is_untouched(layer)
        for layer in module.modules()
    )


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Replay:
    """Calls one function again and again, on tensors of the same shapes as ``inputs``."""

    def __init__(self, *inputs: Tensor):
        self.inputs = [tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs]
        self.device, self.calls, self.graph = inputs[0].device, 0, torch.cuda.CUDAGraph()

    def __call__(self, function: Callable[..., None], *inputs: Tensor) -> None:
        for recorded, given in zip(self.inputs, inputs):
            recorded.copy_(given)
        self.calls += 1
        if self.calls <= WARM_UP + 1:
            main, side = torch.cuda.current_stream(self.device), _side_stream(self.device)
            side.wait_stream(main)
            with torch.cuda.stream(side):
                function(*self.inputs) if self.calls <= WARM_UP else self._record(function)
            main.wait_stream(side)
        if self.calls > WARM_UP:
            self.graph.replay()

    def _record(self, function: Callable[..., None]) -> None:
        collecting = gc.isenabled()
        gc.disable()  # freeing an older graph would spoil the recording
        self.graph.capture_begin(capture_error_mode="thread_local")
        try:
            function(*self.inputs)
        finally:
            self.graph.capture_end()
            if collecting:
                gc.enable()
