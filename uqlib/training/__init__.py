"""One training loop for every method."""

from .hardware import default_device, fast_products, resolve_device, seeded
from .loop import DivergenceError, History, Schedule, train

__all__ = [
    "DivergenceError",
    "History",
    "Schedule",
    "default_device",
    "fast_products",
    "resolve_device",
    "seeded",
    "train",
]
