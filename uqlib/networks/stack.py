"""Many networks in one module: a leading member axis, and a random stream for each member."""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A member's stream for one purpose, independent of its streams for the others."""
    return np.random.Generator(np.random.SFC64([int(seed), *purpose.encode()]))


class Stacked(nn.Module):
    """A module whose every parameter has a leading member axis. Buffers are shared constants."""

    @property
    def members(self) -> int:
        """The number of networks in the stack."""
        return len(next(self.parameters()))


class _Stream:
    """One member's random 16-bit integers."""

    def __init__(self, seed: int):
        self.host = generator(seed, "dropout").bit_generator
        self.block = torch.empty(0, dtype=torch.int16)

    def on_device(self, count: int, device: torch.device) -> Tensor:
        # Drawn on the device, for many steps at once: a launch per member would dominate a step.
        if len(self.block) < count or self.block.device != device:
            source = torch.Generator("cpu" if device.type == "meta" else device)
            source.manual_seed(int(self.host.random_raw()) >> 1)
            self.block = torch.empty(max(count, 2**20), dtype=torch.int16, device=device)
            self.block.random_(-(2**15), 2**15, generator=source)
        taken, self.block = self.block[:count], self.block[count:]
        return taken


class Noise(nn.Module):
    """Dropout masks from one stream per member, so that no member's depend on its companions.

    Every entry of a mask takes 16 fresh bits, which costs a tenth of ``Tensor.bernoulli_`` on
    a CPU. The rate is therefore rounded to a multiple of 1/65,536.
    """

    def __init__(self, seeds: Sequence[int]):
        super().__init__()
        self.streams = [_Stream(seed) for seed in seeds]

    @staticmethod
    def _dropped(rate: float) -> int:
        return min(round(rate * 2**16), 2**16 - 1)

    def scale(self, rate: float) -> float:
        """1/(1 − rate), by which a mask keeps its layer's mean."""
        return 2**16 / (2**16 - self._dropped(rate))

    def fill(self, mask: Tensor, rate: float) -> Tensor:
        """Fill ``mask``, (members, ...), with 0 at probability ``rate``, and otherwise 1."""
        count, dropped = mask.numel() // len(mask), self._dropped(rate)
        if mask.is_cpu:
            keep = np.empty((len(mask), count), bool)
            for row, stream in zip(keep, self.streams):
                bits = stream.host.random_raw(-(-count // 4)).view(np.uint16)
                np.greater_equal(bits[:count], dropped, out=row)
            return mask.copy_(torch.from_numpy(keep.view(np.uint8).reshape(mask.shape)))
        drawn = torch.stack([stream.on_device(count, mask.device) for stream in self.streams])
        return mask.copy_(drawn.view_as(mask) >= dropped - 2**15)

    def forward(self, like: Tensor, rate: float) -> Tensor:
        """A scaled mask with the shape, type and device of ``like``."""
        return self.fill(like.new_empty(like.shape), rate).mul_(self.scale(rate))


def select(module: M, members: Sequence[int]) -> M:
    """A module that holds a copy of some members' weights, and continues their random streams."""
    index = list(members)
    memo: dict[int, Any] = {
        id(p): nn.Parameter(p.detach()[index], p.requires_grad) for p in module.parameters()
    }
    for part in module.modules():
        if isinstance(part, Noise):
            memo[id(part.streams)] = [part.streams[i] for i in index]
    return copy.deepcopy(module, memo)
