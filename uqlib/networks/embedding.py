"""Learned sine and cosine features, with which a network can bend sharply along one input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..losses import widened
from .precision import ExactBuffers, without_autocast
from .stack import Stacked, generator

#: Standardised values pass almost unchanged up to about this size, and are shrunk beyond it.
_LINEAR_RANGE = 3
#: Whitening clips standardised values here, so that no outlier sets a correlation.
_WHITENING_CLIP = 5
#: With fewer rows for each input, new rows would land far from where the training rows did.
_ROWS_PER_INPUT = 20
#: Added to each direction's variance, which limits its gain to about 300.
_VARIANCE_FLOOR = 1e-5
#: A direction with less variance is an exact tie between columns, and holds nothing.
_TIE_VARIANCE = 1e-9


def _shrunk(x: Tensor) -> Tensor:
    return _LINEAR_RANGE * torch.asinh(widened(x) / _LINEAR_RANGE)


def periodic_features(x: Tensor, frequencies: Tensor) -> Tensor:
    """(..., inputs) and frequencies (..., k, inputs) to (..., 1 + 2k, inputs).

    The first feature is the input itself, shrunk by 3 asinh(x/3) so that an outlier stays small.
    """
    x = _shrunk(x)[..., None, :]
    angles = (2 * math.pi * x) * frequencies
    return torch.cat([x, angles.sin(), angles.cos()], -2)


class PeriodicEmbedding(Stacked, ExactBuffers):
    """Adds sines and cosines of each input, whose frequencies are learned.

    With these features a network can follow sharp changes along one input. The inputs themselves
    come first in the output, with their extreme values shrunk.

    Parameters
    ----------
    n_inputs
        The number of input columns.
    count
        How many pairs of a sine and a cosine each input gets.
    sd
        The standard deviation of the random starting frequencies, whose mean is 0. It broadcasts to
        (members, count).
    gain
        A factor on the sines and cosines. With a small one, the network starts as a smooth
        function.
    continuous
        The positions of the inputs that get sines and cosines; by default, all.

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
        self._register_constant("continuous", torch.tensor(chosen, device="cpu").long())
        drawn = [generator(seed, "frequencies").normal(size=(count, len(chosen))) for seed in seeds]
        frequencies = np.stack(drawn) * np.broadcast_to(sd, (len(seeds), count))[..., None]
        self.frequencies = nn.Parameter(torch.tensor(frequencies[:, None]).float())
        self.gain, self.n_outputs = gain, n_inputs + 2 * count * len(chosen)

    def _features(self, x: Tensor) -> list[Tensor]:
        x = _shrunk(x)
        angles = ((2 * math.pi * x[..., None, self.continuous]) * self.frequencies).flatten(-2)
        return [x, self.gain * angles.sin(), self.gain * angles.cos()]

    def forward(self, x: Tensor) -> Tensor:
        features = [feature.expand(self.members, -1, -1) for feature in self._features(x)]
        return torch.cat(features, -1).to(self.frequencies.dtype)


class WhitenedEmbedding(PeriodicEmbedding):
    """A periodic embedding that also adds a whitened (decorrelated) copy of the continuous inputs.

    Gradient descent is slow to find a signal in the small differences between highly correlated
    columns, and whitening magnifies those differences. Call :meth:`adapt` before training.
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
        x = x[:, self.continuous].clamp(-_WHITENING_CLIP, _WHITENING_CLIP).double()
        if 0 < _ROWS_PER_INPUT * x.shape[1] <= len(x):
            variances, axes = torch.linalg.eigh(x.T.cov().reshape(x.shape[1], -1))
            gains = (variances + _VARIANCE_FLOOR).rsqrt() * (variances > _TIE_VARIANCE)
            self.centre, self.whitening = x.mean(0).float(), (axes * gains @ axes.T).float()

    def _features(self, x: Tensor) -> list[Tensor]:
        clipped = x[..., self.continuous].clamp(-_WHITENING_CLIP, _WHITENING_CLIP)
        with without_autocast(x.device.type):
            white = (clipped - self.centre) @ self.whitening
        bounded = (_LINEAR_RANGE * self.gain) * torch.tanh(white / _LINEAR_RANGE)
        return [*super()._features(x), bounded]
