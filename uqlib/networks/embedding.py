"""Learned sine and cosine features, with which a network can bend sharply along one input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .stack import Stacked, generator


def _drawn_in(x: Tensor) -> Tensor:
    return 3 * torch.asinh(x / 3)


def periodic_features(x: Tensor, frequencies: Tensor) -> Tensor:
    """(..., inputs) and frequencies (..., k, inputs) to (..., 1 + 2k, inputs).

    The first feature is the input itself, drawn in by 3 asinh(x/3) so that an outlier stays small.
    """
    x = _drawn_in(x)[..., None, :]
    angles = (2 * math.pi * x) * frequencies
    return torch.cat([x, angles.sin(), angles.cos()], -2)


class PeriodicEmbedding(Stacked):
    """The inputs, then sines and cosines of each, with frequencies from N(0, sd²).

    Parameters
    ----------
    n_inputs
        The number of columns.
    count
        The pairs of a sine and a cosine for each input.
    sd
        The spread of the starting frequencies. It broadcasts to (members, count).
    gain
        Multiplies the waves: a small one starts the network smooth.
    continuous
        The inputs that get waves; by default, all.

    Examples
    --------
    >>> PeriodicEmbedding(3, seeds=range(5), count=4)(torch.zeros(10, 3)).shape
    torch.Size([5, 10, 27])
    """

    continuous: Tensor

    def __init__(
        self,
        n_inputs: int,
        seeds: Sequence[int],
        count: int = 4,
        sd: ArrayLike = 0.15,
        gain: float = 1.0,
        continuous: Sequence[int] | None = None,
    ):
        super().__init__()
        chosen = list(range(n_inputs) if continuous is None else continuous)
        self.register_buffer("continuous", torch.tensor(chosen).long(), persistent=False)
        drawn = [generator(seed, "frequencies").normal(size=(count, len(chosen))) for seed in seeds]
        frequencies = np.stack(drawn) * np.broadcast_to(sd, (len(seeds), count))[..., None]
        self.frequencies = nn.Parameter(torch.tensor(frequencies[:, None]).float())
        self.gain, self.n_outputs = gain, n_inputs + 2 * count * len(chosen)

    def _parts(self, x: Tensor) -> list[Tensor]:
        x = _drawn_in(x)
        angles = ((2 * math.pi * x[..., None, self.continuous]) * self.frequencies).flatten(-2)
        return [x, self.gain * angles.sin(), self.gain * angles.cos()]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part.expand(self.members, -1, -1) for part in self._parts(x)], -1)


class WhitenedEmbedding(PeriodicEmbedding):
    """A periodic embedding, then the continuous inputs with their correlations taken out.

    Gradient descent is slow to find a signal in the small differences between columns that
    nearly agree, and whitening magnifies those. Call :meth:`adapt` before training.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, *arguments: Any, **options: Any):
        super().__init__(*arguments, **options)
        size = len(self.continuous)
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("whitening", torch.zeros(size, size))
        self.n_outputs += size

    def adapt(self, x: Tensor) -> None:
        """Learn the correlations of training inputs, (rows, inputs)."""
        x = x[:, self.continuous].clamp(-5, 5).double()
        # From fewer rows, new ones would land far from where the training rows did.
        if 0 < 20 * x.shape[1] <= len(x):
            variances, axes = torch.linalg.eigh(x.T.cov().reshape(x.shape[1], -1))
            gains = (variances + 1e-5).rsqrt() * (variances > 1e-9)  # an exact tie holds nothing
            self.centre, self.whitening = x.mean(0).float(), (axes * gains @ axes.T).float()

    def _parts(self, x: Tensor) -> list[Tensor]:
        white = (x[..., self.continuous].clamp(-5, 5) - self.centre) @ self.whitening
        return [*super()._parts(x), (3 * self.gain) * torch.tanh(white / 3)]
