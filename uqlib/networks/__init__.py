"""PyTorch modules: member-stacked layers, and the heads that give their outputs a meaning."""

from .embedding import PeriodicEmbedding
from .heads import (
    EvidentialHead,
    EvidentialQuantileHead,
    GaussianHead,
    Head,
    LaplaceQuantileHead,
    QuantileHead,
)
from .mlp import HeadedMLP, StackedMLP
from .stack import Noise, Stacked, select

__all__ = [
    "EvidentialHead",
    "EvidentialQuantileHead",
    "GaussianHead",
    "Head",
    "HeadedMLP",
    "LaplaceQuantileHead",
    "Noise",
    "PeriodicEmbedding",
    "QuantileHead",
    "Stacked",
    "StackedMLP",
    "select",
]
