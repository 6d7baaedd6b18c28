"""A model file, and one reader for each of its formats. Reading runs no code from the file."""

import os
from typing import Any

import numpy as np
import torch

from ..chain import Chain
from . import files, format1, format2


def save(path: str | os.PathLike, header: dict[str, Any], chain: Chain) -> None:
    """Write a chain in the newest format, under a header of JSON."""
    arrays: dict[str, torch.Tensor] = {}
    files.write(path, header | {"structure": format2.describe(chain, arrays)}, arrays)


def load(path: str | os.PathLike, device: torch.device) -> tuple[dict[str, Any], Chain]:
    """A file's header, and its chain on that device."""
    header, arrays = files.read(path)
    if "structure" in header:
        return header, format2.build(header["structure"], arrays, device)
    # Format 1's checksum leaves out names and shapes, so every array must find its place, and work.
    try:
        structure = format1.describe(header, arrays)
        chain = format2.build(structure, arrays, device)
        steps, inputs = chain.encoder.steps, len(chain.encoder.x_shift)
        next(chain.distributions(np.zeros((2, steps, inputs) if steps else (2, inputs), "f")))
        placed = str(structure) + "'network.head.warp' 'network.head.sharp' 'network.head.stretch'"
        whole = all(repr(name) in placed for name in arrays)
    except (LookupError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        if "format 1 does not have" in str(error):
            raise
        raise files.damage(path) from error
    if not whole:
        raise files.damage(path)
    return header, chain
