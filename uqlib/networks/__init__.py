"""PyTorch networks, and the heads that turn their outputs into a loss or a distribution.

A *stack* is several networks of one architecture in a single module, so that they train together in
one batched computation. Each of those networks is a *member*, with its own seed and weights. The
members are the first axis of a stack's weights and outputs.

Parameters
----------
seeds
    A seed for each member of the stack.
x
    Standardised inputs, whose last two axes are (rows, inputs).
head
    The :class:`Head` that turns the network's outputs into a loss or a distribution.
body
    The network, whose last layer has ``head.n_outputs`` outputs.
dropout
    The share of units that dropout sets to 0 in training.
rate
    The dropout rate: the share of a mask's entries that are 0.
"""

from .embedding import PeriodicEmbedding, WhitenedEmbedding
from .heads import (
    EvidentialHead,
    EvidentialQuantileHead,
    GaussianHead,
    Head,
    LaplaceQuantileHead,
    QuantileHead,
    TiltedHead,
)
from .mlp import HeadedMLP, StackedMLP
from .pretrained import FrozenEncoder
from .stack import Noise, Stacked, select
from .unet import HeadedPixels, UNet, with_position

__all__ = [
    "EvidentialHead",
    "EvidentialQuantileHead",
    "FrozenEncoder",
    "GaussianHead",
    "Head",
    "HeadedMLP",
    "HeadedPixels",
    "LaplaceQuantileHead",
    "Noise",
    "PeriodicEmbedding",
    "QuantileHead",
    "Stacked",
    "StackedMLP",
    "TiltedHead",
    "UNet",
    "WhitenedEmbedding",
    "select",
    "with_position",
]
