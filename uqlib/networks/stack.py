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
    """One member's mask entries, drawn for several steps at once to spare the calls."""

    def __init__(self, seed: int):
        self.source = generator(seed, "dropout").bit_generator
        self.block = torch.empty(0, dtype=torch.uint8)
        self.used, self.size = 0, 0
        self.drawn_for: tuple = ()

    def on_host(self, count: int, dropped: int) -> Tensor:
        bits = self.source.random_raw(-(-count // 4)).view(np.uint16)
        return torch.from_numpy((bits >= dropped).view(np.uint8))

    def on_device(self, count: int, dropped: int, device: torch.device) -> Tensor:
        source = torch.Generator("cpu" if device.type == "meta" else device)
        source.manual_seed(int(self.source.random_raw()) >> 1)
        bits = torch.empty(count, dtype=torch.int16, device=device)
        return (bits.random_(-(2**15), 2**15, generator=source) >= dropped - 2**15).byte()

    def take(self, count: int, dropped: int, device: torch.device) -> Tensor:
        """The next entries: 0 for ``dropped`` of every 65,536, and otherwise 1."""
        if self.drawn_for != (dropped, device):
            self.drawn_for, self.used = (dropped, device), self.size
        if self.used + count > self.size:
            if device.type == "cpu":
                fresh = self.on_host(8 * count, dropped)
            else:
                fresh = self.on_device(max(count, 2**20), dropped, device)
            left = self.used < self.size
            self.block = torch.cat([self.block[self.used :], fresh]) if left else fresh
            self.used, self.size = 0, len(self.block)
        self.used += count
        return self.block[self.used - count : self.used]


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
        wanted = mask.numel() // len(self.streams), self._dropped(rate), mask.device
        entries = [stream.take(*wanted) for stream in self.streams]
        return mask.copy_((torch.cat(entries) if entries[1:] else entries[0]).view_as(mask))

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
