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
    """One member's mask entries. On the host they are drawn for several steps at once."""

    def __init__(self, seed: int):
        self.seed, self.source = int(seed), generator(seed, "dropout").bit_generator
        self.block = np.empty(0, np.uint16)
        #: On a GPU: the states of its stack's generators, and its own place among them.
        self.states: Any = None
        self.place = 0

    def take(self, count: int) -> np.ndarray:
        """The next 16-bit numbers."""
        if count > len(self.block):
            fresh = self.source.random_raw(2 * count).view(np.uint16)
            self.block = np.concatenate([self.block, fresh]) if len(self.block) else fresh
        taken, self.block = self.block[:count], self.block[count:]
        return taken


def _splitmix(states: Tensor, count: int) -> Tensor:
    """The next ``count`` outputs of SplitMix64 from each state, which is advanced in place."""
    golden, first, second = -0x61C8864680B583EB, -0x40A7B892E31B1A47, -0x6B2FB644ECCEEE15
    z = torch.add(states[:, None], torch.arange(1, count + 1, device=states.device), alpha=golden)
    states.copy_(z[:, -1])
    for shift, factor in ((30, first), (27, second), (31, 1)):
        z ^= (z >> shift) & (2 ** (64 - shift) - 1)
        z = z * factor if factor != 1 else z
    return z


class Noise(nn.Module):
    """Dropout masks from one stream per member, so that no member's depend on its companions.

    Every entry of a mask takes 16 fresh bits, which costs a tenth of ``Tensor.bernoulli_`` on
    a CPU. The rate is therefore rounded to a multiple of 1/65,536. On a GPU the bits come from
    another generator, whose state is a tensor, so that a CUDA graph can advance it.
    """

    def __init__(self, seeds: Sequence[int]):
        super().__init__()
        self.streams = [_Stream(seed) for seed in seeds]

    def state(self) -> dict[str, Any]:
        """What a model file keeps. A loaded model's streams start again."""
        return {"seeds": [stream.seed for stream in self.streams]}

    from_state = classmethod(lambda cls, seeds: cls(seeds))

    @staticmethod
    def _dropped(rate: float) -> int:
        return min(round(rate * 2**16), 2**16 - 1)

    def scale(self, rate: float) -> float:
        """1/(1 − rate), by which a mask keeps its layer's mean."""
        return 2**16 / (2**16 - self._dropped(rate))

    def on_device(self, count: int, device: torch.device) -> Tensor:
        """Each member's next signed 16-bit numbers, (members, count), in a few kernels."""
        streams, states = self.streams, self.streams[0].states
        shared = all(own.states is states and own.place == i for i, own in enumerate(streams))
        if states is None or not shared or len(states) != len(streams) or states.device != device:
            states = torch.stack([self._state(own).to(device) for own in streams])
            for place, own in enumerate(streams):
                own.states, own.place = states, place
        return _splitmix(states, -(-count // 4)).view(torch.int16)[:, :count]

    @staticmethod
    def _state(own: _Stream) -> Tensor:
        if own.states is None:
            return torch.tensor(int(own.source.random_raw()) >> 1)
        return own.states[own.place]

    def fill(self, mask: Tensor, rate: float) -> Tensor:
        """Fill ``mask``, (members, ...), with 0 at probability ``rate``, and otherwise 1."""
        count, dropped = mask.numel() // len(self.streams), self._dropped(rate)
        if mask.device.type != "cpu":
            kept = self.on_device(count, mask.device) >= dropped - 2**15
        else:
            bits = np.concatenate([stream.take(count) for stream in self.streams])
            kept = torch.from_numpy((bits >= dropped).view(np.uint8))
        return mask.copy_(kept.view(mask.shape))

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
