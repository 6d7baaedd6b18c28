"""Quantiles at every pixel, from networks that were trained with the loop.

Parameters
----------
networks
    Trained :class:`~uqlib.networks.HeadedPixels`. Several form an ensemble.
x
    The images or features, as those networks take them.
passes
    How many times to run each network with its dropout on.
seed
    Fixes the dropout masks.
function
    Takes a slice of the images, and the distribution of their pixels.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from uqlib.distributions import Predictive
from uqlib.distributions.base import concatenate
from uqlib.networks import HeadedPixels
from uqlib.training import seeded

__all__ = ["map_pixels", "predict_pixels"]

T = TypeVar("T")
#: Images at a time: few enough that the distribution of their pixels fits in any memory.
_BATCH = 16


@torch.no_grad()
def map_pixels(
    function: Callable[[slice, Predictive], T],
    networks: Sequence[HeadedPixels],
    x: Tensor,
    passes: int = 0,
    seed: int = 0,
) -> list[T]:
    """``function(images, distribution)`` for each slice of 16 images, so that memory stays flat.

    The distributions are those of :func:`predict_pixels`, in pieces.
    """
    device = next(networks[0].parameters()).device
    layers = nn.ModuleList(networks).eval().modules()
    dropouts = nn.ModuleList(
        layer for layer in layers if isinstance(layer, (nn.Dropout, nn.Dropout2d)) and layer.p
    )
    if passes and not dropouts:
        raise ValueError("These networks have no dropout, so passes would agree. Leave passes out.")
    results = []
    try:
        dropouts.train(bool(passes))
        with seeded(seed, device):
            for start in range(0, len(x), _BATCH):
                images = slice(start, start + _BATCH)
                batch = x[images].to(device)
                outputs = [
                    network.body(batch).flatten(0, -2)
                    for network in networks
                    for _ in range(passes or 1)
                ]
                distribution = networks[0].head.of_members(torch.stack(outputs))
                results.append(function(images, distribution))
    finally:
        dropouts.eval()
    return results


def predict_pixels(
    networks: Sequence[HeadedPixels], x: Tensor, passes: int = 0, seed: int = 0
) -> Predictive:
    """One distribution for all the pixels of ``x``, in order: by image, then row, then column.

    Several networks form an ensemble. With ``passes``, each runs that many times with its
    dropout on, and with batch normalisation still at its running averages. For many images,
    use :func:`map_pixels`.
    """
    return concatenate(map_pixels(lambda _, distribution: distribution, networks, x, passes, seed))
