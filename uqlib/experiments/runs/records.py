"""Records on disk: one JSON file for each job, written whole or not at all."""

import json
import platform
import warnings
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from uqlib.training.storage import to_json, write_atomically

FORMAT_VERSION = 1

Record = dict[str, Any]


def gpu_allocations() -> int:
    """A count that grows whenever the GPU is used."""
    used = torch.cuda.is_initialized()
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0) if used else 0


def provenance(seconds: float, on_gpu: bool = False) -> Record:
    """When, on what and for how long a job ran."""
    return {
        "finished": datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
        "seconds": round(seconds, 2),
        "device": torch.cuda.get_device_name() if on_gpu else "cpu",
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("uqlib", "torch", "numpy", "scikit-learn")},
    }


def write(path: Path, record: Record) -> None:
    """Write a record, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, (to_json({"format": FORMAT_VERSION} | record) + "\n").encode())


def read(folder: Path, pattern: str) -> list[Record]:
    """The records whose file names match, oldest first. A damaged one is reported and skipped."""
    found = []
    for path in sorted(folder.glob(pattern)):
        try:
            record = json.loads(path.read_text())
            newer, _ = record["format"] > FORMAT_VERSION, (record["finished"], record["rows"])
        except (ValueError, KeyError, TypeError):
            warnings.warn(f"{path} is damaged, so its runs will be done again.", stacklevel=2)
            continue
        if newer:
            raise ValueError(f"{path} was written by a newer uqlib. Upgrade uqlib.")
        found.append(record)
    return sorted(found, key=lambda record: record["finished"])
