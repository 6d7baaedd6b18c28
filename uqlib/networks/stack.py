"""Many networks in one module: a leading member axis, and a random stream for each member.

Parameters
----------
mask
    The tensor to fill, (members, ...).
like
    A layer's outputs, (members, ...).
count
    The number of entries in one member's mask.
dropped
    The dropout rate times 65,536, as a whole number.
device
    The GPU to draw on.
module
    A stack of networks.
members
    The positions of the members to take, counted from 0.
"""

import copy
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)

#: A mask's entry compares a 16-bit number with a threshold, so rates come in this many steps.
_RATE_STEPS = 2**16
#: The host draws this many masks at once, or fewer if they would pass this many entries a member
#: and so leave the cache.
_MASKS_AHEAD, _ENTRIES_AHEAD = 8, 2**17


def node_in_backward() -> Any:
    """The autograd node at work, if activation checkpointing is repeating a forward pass."""
    return None if torch.compiler.is_dynamo_compiling() else torch._C._current_autograd_node()


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A member's stream for one purpose, independent of its streams for the others."""
    return np.random.Generator(np.random.SFC64([int(seed), *purpose.encode()]))


class Stacked(nn.Module):
    """The base class of a stack: the first axis of every parameter runs over the members.

    Buffers have no such axis, and all the members share them.
    """

    @property
    def members(self) -> int:
        """The number of networks in the stack."""
        return len(next(self.parameters()))


class _Stream:
    """One member's source of masks, and how far it has come. It follows its member to any stack."""

    def __init__(self, seed: int):
        self.seed, self.source = int(seed), generator(seed, "dropout").bit_generator
        self.bits, self.used = np.empty(0, np.uint16), 0
        #: Its stack's block of masks or, on a GPU, of generators' states; and its row there.
        self.shared: Any = None
        self.place = 0

    def ahead(self, count: int) -> np.ndarray:
        """The next 16-bit numbers, without using them up."""
        self.bits, self.used = self.bits[self.used :], 0
        if (lacking := count - len(self.bits)) > 0:
            fresh = self.source.random_raw(-(-lacking // 4)).view(np.uint16)
            self.bits = np.concatenate([self.bits, fresh]) if len(self.bits) else fresh
        return self.bits[:count]

    def device_state(self) -> Tensor:
        if self.shared is not None and self.shared.dtype == torch.int64:
            return self.shared[self.place]
        return torch.tensor(int(self.source.random_raw()) >> 1)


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
    """Dropout masks for a stack, with a separate random stream for each member.

    A member therefore gets the same masks whichever other members it trains with.

    Each entry of a mask uses 16 random bits, which on a CPU takes a tenth of the time of
    ``Tensor.bernoulli_``. So the rate is rounded to a multiple of 1/65,536. On a GPU the bits come
    from another generator, whose state is a tensor, so that a CUDA graph can advance it.
    """

    def __init__(self, seeds: Sequence[int]):
        super().__init__()
        self.streams = [_Stream(seed) for seed in seeds]
        self.block: Any = None
        self.drawn_for: Any = None

    def state(self) -> dict[str, Any]:
        """The seeds, for a model file. A loaded model's streams start again from them."""
        return {"seeds": [stream.seed for stream in self.streams]}

    from_state = classmethod(lambda cls, seeds: cls(seeds))

    @staticmethod
    def _dropped(rate: float) -> int:
        return min(round(rate * _RATE_STEPS), _RATE_STEPS - 1)

    def scale(self, rate: float) -> float:
        """1/(1 − rate): the factor on the units that are kept, which preserves the layer's mean."""
        return _RATE_STEPS / (_RATE_STEPS - self._dropped(rate))

    def _holds_block(self, purpose: Any) -> bool:
        is_current = self.block is not None and self.drawn_for == purpose
        return is_current and all(stream.shared is self.block for stream in self.streams)

    def _take_block(self, block: Tensor, purpose: Any) -> None:
        self.block, self.drawn_for = block, purpose
        for place, stream in enumerate(self.streams):
            stream.shared, stream.place = block, place

    def on_host(self, count: int, dropped: int) -> Tensor:
        """Each member's next mask on the CPU, (members, count)."""
        if not self._holds_block(dropped) or self.streams[0].used + count > self.block.shape[1]:
            entries = max(count, min(_MASKS_AHEAD * count, _ENTRIES_AHEAD))
            kept = np.empty((len(self.streams), entries), bool)
            for stream, row in zip(self.streams, kept):
                np.greater_equal(stream.ahead(entries), dropped, out=row)
            self._take_block(torch.from_numpy(kept.view(np.uint8)), dropped)
        for stream in self.streams:
            stream.used += count
        return self.block.narrow(1, stream.used - count, count)

    def on_device(self, count: int, device: torch.device) -> Tensor:
        """Each member's next signed 16-bit random numbers on a GPU, (members, count)."""
        if not self._holds_block(device):
            states = [stream.device_state().to(device) for stream in self.streams]
            self._take_block(torch.stack(states), device)
        return _splitmix(self.block, -(-count // 4)).view(torch.int16)[:, :count]

    def fill(self, mask: Tensor, rate: float) -> Tensor:
        """Fill ``mask`` in place: each entry is 0 with probability ``rate``, and otherwise 1."""
        count, dropped = mask.numel() // len(self.streams), self._dropped(rate)
        if mask.device.type == "cpu":
            return mask.copy_(self.on_host(count, dropped).reshape(mask.shape))
        kept = self.on_device(count, mask.device) >= dropped - _RATE_STEPS // 2
        return mask.copy_(kept.view(mask.shape))

    def forward(self, like: Tensor, rate: float) -> Tensor:
        """A scaled mask with the shape, type and device of ``like``."""
        if torch.compiler.is_compiling() or node_in_backward() is not None:
            raise RuntimeError(
                "A stack's dropout masks come from random streams that PyTorch can neither trace "
                "nor replay. To export the stack, compile it as one graph or checkpoint its "
                "activations, call .eval() first, or build it with dropout=0."
            )
        return self.fill(like.new_empty(like.shape), rate).mul_(self.scale(rate))


def select(module: M, members: Sequence[int]) -> M:
    """A new stack with copies of some members' weights. It continues their random streams."""
    index = list(members)
    memo: dict[int, Any] = {
        id(p): nn.Parameter(p.detach()[index], p.requires_grad) for p in module.parameters()
    }
    for noise in module.modules():
        if isinstance(noise, Noise):
            memo[id(noise.streams)] = [noise.streams[i] for i in index]
            memo[id(noise.block)] = None
    return copy.deepcopy(module, memo)
