"""What keeps a formula in float32 while the rest of a model runs in half precision."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..losses import widened


def without_autocast(device_type: str) -> AbstractContextManager:
    """Inside the block, products on this kind of device keep their inputs' precision."""
    is_on = device_type != "meta" and torch.is_autocast_enabled(device_type)
    return torch.autocast(device_type, enabled=False) if is_on else nullcontext()


class ExactBuffers(nn.Module):
    """A module whose buffers stay in at least float32, whatever it is cast to.

    A *constant* is a buffer that ``state_dict`` leaves out, so no checkpoint could restore it. It
    therefore keeps its values when the module is built on ``meta`` or goes through ``to_empty``.
    """

    def _register_constant(self, name: str, values: Tensor) -> None:
        """``values`` must be on the CPU. They go to the default device, unless that is ``meta``."""
        default = torch.empty(0)
        constant = values if default.is_meta else values.to(default.device)
        self.register_buffer(name, constant, persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        originals = dict(self.named_buffers(recurse=False))
        super()._apply(fn, recurse)
        for name, converted in list(self.named_buffers(recurse=False)):
            original, converted = originals[name], widened(converted)
            if converted.is_meta and name in self._non_persistent_buffers_set:
                converted = original
            self._buffers[name] = converted if original.is_meta else original.to(converted)
        return self
