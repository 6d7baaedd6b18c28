"""PyTorch modules: member-stacked layers, and the heads that give their outputs a meaning.

Parameters
----------
seeds
    One for each member of the stack.
x
    Standardised inputs, with the rows before the columns.
head
    The :class:`Head` that reads the outputs.
body
    The network, which ends in ``head.n_outputs`` outputs.
dropout
    The share of units that training drops.
rate
    The share of a mask's entries that are 0.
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
