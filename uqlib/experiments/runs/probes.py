"""Which records still hold: those of the same code, made while the library gave today's numbers.

A *probe* is a tiny seeded run. Its results name an *era*, with which records' file names begin.
"""

import json
import os
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uqlib.training import default_device
from uqlib.training.storage import to_json

from . import records
from .fingerprint import fingerprint
from .records import Record


class StaleRecordsError(RuntimeError):
    """The code or the library is no longer what the published records were made with."""


class Era(NamedTuple):
    """Records that may be used."""

    folder: Path
    prefix: str


def agree(old: Any, new: Any) -> bool:
    """Whether two results are equal, to the rounding of a few steps on another processor."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(agree(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        with suppress(TypeError, ValueError):  # arrays are rounded, so judge each one whole
            before, after = (np.nan_to_num(np.array(own, float)) for own in (old, new))
            limit = 2e-3 * np.linalg.norm(before) + 1e-5
            return before.shape == after.shape and bool(np.linalg.norm(after - before) <= limit)
        return len(old) == len(new) and all(map(agree, old, new))
    if isinstance(old, float) and isinstance(new, float):
        # The floor is for statistics near zero, such as a rank correlation.
        return bool(np.isclose(old, new, rtol=2e-3, atol=3e-4, equal_nan=True))
    return old == new


def run_probe(run: Callable, probe: Sequence[Record]) -> Record:
    """The probe's results on the CPU, without its timings."""
    start = time.perf_counter()
    with default_device("cpu"):
        results = [
            [{k: v for k, v in row.items() if not k.endswith("seconds")} for row in run([0], **own)]
            for own in probe
        ]
    rows = json.loads(to_json(results))
    return {"cases": probe, "rows": rows} | records.provenance(time.perf_counter() - start)


def code_keys(run: Callable, folders: Sequence[Path]) -> list[str]:
    """The key of a run's code, then the earlier keys under which its records may lie.

    Those are the key of uqlib 0.1, which counted the names of local variables, and any that a
    folder's ``keys.json`` lists for code that has moved.
    """
    keys = [fingerprint(run), fingerprint(run, local_names=True)]
    for path in (folder / "keys.json" for folder in folders):
        moves = json.loads(path.read_text(encoding="utf-8")) if path.is_file() else []
        keys += [move["old"] for move in moves if move["new"] == keys[0]]
    return list(dict.fromkeys(keys))


def usable_eras(
    run: Callable, codes: Sequence[str], probe: Sequence[Record], published: Path, own: Path
) -> tuple[list[Era], Record]:
    """The eras whose probe agrees with today's, and today's probe with the era for new records."""
    now, eras, recorded = run_probe(run, probe), [], False
    for folder in (published, own):
        for code in codes:
            for record in records.read(folder, f"probe-{fingerprint(code, probe)}-*.json"):
                recorded |= folder == published
                eras += [Era(folder, record["era"])] if agree(record["rows"], now["rows"]) else []
    if not any(era.folder == published for era in eras):
        stale = f"The published records of {published.name} are stale"
        cause = "the library's results have changed" if recorded else "its code has changed"
        if os.environ.get("UQLIB_CHECK_RECORDS") and any(published.glob("*.json")):
            raise StaleRecordsError(f"{stale}: {cause}. Undo that, or run `make reproduce`.")
        if recorded:
            warnings.warn(f"{stale}: {cause}. They will not be used.", stacklevel=3)
    mine = [era.prefix for era in eras if era.folder == own]
    return eras, {"era": mine[0] if mine else f"{fingerprint(now['rows'])[:6]}-"} | now
