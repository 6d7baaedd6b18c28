"""Which records still hold: those of the same code, made while the library gave today's numbers.

A *probe* is a tiny seeded run. Its results name an *era*, with which records' file names begin.
"""

import json
import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uqlib.training import default_device

from . import records
from .fingerprint import fingerprint
from .records import Record

#: How far a result may drift: a few training steps on another processor round this differently.
RELATIVE_DRIFT = 2e-3
#: The drift allowed to a statistic near zero, such as a rank correlation.
SCORE_DRIFT = 3e-4
#: The drift allowed to the norm of an array of zeros.
ARRAY_DRIFT = 1e-5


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
            before, after = (np.nan_to_num(np.array(rows, float)) for rows in (old, new))
            limit = RELATIVE_DRIFT * np.linalg.norm(before) + ARRAY_DRIFT
            return before.shape == after.shape and bool(np.linalg.norm(after - before) <= limit)
        return len(old) == len(new) and all(map(agree, old, new))
    if isinstance(old, float) and isinstance(new, float):
        return bool(np.isclose(old, new, RELATIVE_DRIFT, SCORE_DRIFT, equal_nan=True))
    return old == new


def _without_timings(row: Record) -> Record:
    return {name: value for name, value in row.items() if not name.endswith("seconds")}


def run_probe(run: Callable, probe: Sequence[Record]) -> Record:
    """The probe's results at seed 0, on the CPU."""
    with default_device("cpu"):
        return {"cases": probe} | records.measure(
            lambda: [list(map(_without_timings, run([0], **case))) for case in probe]
        )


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


def _report_stale(published: Path, was_probed: bool) -> None:
    """Warn that the library has drifted. With ``UQLIB_CHECK_RECORDS``, any cause is an error."""
    stale = f"The published records of {published.name} are stale"
    cause = "the library's results have changed" if was_probed else "its code has changed"
    if os.environ.get("UQLIB_CHECK_RECORDS") and any(published.glob("*.json")):
        raise StaleRecordsError(f"{stale}: {cause}. Undo that, or run `make reproduce`.")
    if was_probed:
        warnings.warn(f"{stale}: {cause}. They will not be used.", stacklevel=4)


def usable_eras(
    run: Callable,
    keys: Sequence[str],
    probe: Sequence[Record],
    published: Path,
    writable: Path,
    writes: bool,
) -> tuple[list[Era], str]:
    """The eras whose probe agrees with today's, and the prefix for new records.

    If the writable folder has no such era, today's probe starts one, and ``writes`` records it.
    """
    if not probe:
        return [Era(published, ""), Era(writable, "")], ""
    today = run_probe(run, probe)
    recorded = [
        (Era(folder, record["era"]), record["rows"])
        for folder in (published, writable)
        for key in keys
        for record in records.read(folder, f"probe-{fingerprint(key, probe)}-*.json")
    ]
    eras = [era for era, rows in recorded if agree(rows, today["rows"])]
    if not any(era.folder == published for era in eras):
        _report_stale(published, any(era.folder == published for era, _ in recorded))
    for era in eras:
        if era.folder == writable:
            return eras, era.prefix
    new_era = fingerprint(today["rows"])[:6]
    if writes:
        path = writable / f"probe-{fingerprint(keys[0], probe)}-{new_era}.json"
        records.write(path, {"era": f"{new_era}-"} | today)
    return eras, f"{new_era}-"
