"""A model file, and one reader for each of its formats. Reading runs no code from the file."""

import os
from typing import Any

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
    structure = header["structure"] if "structure" in header else format1.describe(header, arrays)
    return header, format2.build(structure, arrays, device)
