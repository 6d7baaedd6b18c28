"""Learned sine and cosine features, with which a network can bend sharply along one input."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .stack import Stacked, generator


def periodic_features(x: Tensor, frequencies: Tensor) -> Tensor:
    """(..., inputs) and frequencies (..., k, inputs) to (..., 1 + 2k, inputs).

    The first feature is the input itself, drawn in by 3 asinh(x/3) so that an outlier stays small.
    """
    x = 3 * torch.asinh(x / 3)[..., None, :]
    angles = (2 * math.pi * x) * frequencies
    return torch.cat([x, angles.sin(), angles.cos()], -2)


class PeriodicEmbedding(Stacked):
    """Each input beside ``count`` sine and cosine pairs, whose frequencies start at N(0, sd²).

    >>> PeriodicEmbedding(3, seeds=range(5), count=4)(torch.zeros(10, 3)).shape
    torch.Size([5, 10, 27])
    """

    def __init__(self, n_inputs: int, seeds: Sequence[int], count: int = 4, sd: float = 0.15):
        super().__init__()
        drawn = [
            generator(seed, "frequencies").normal(0, sd, (1, count, n_inputs)) for seed in seeds
        ]
        self.frequencies = nn.Parameter(torch.tensor(np.stack(drawn)).float())
        self.n_outputs = n_inputs * (1 + 2 * count)

    def forward(self, x: Tensor) -> Tensor:
        x = x.expand(len(self.frequencies), -1, -1)
        return periodic_features(x, self.frequencies).flatten(-2)
