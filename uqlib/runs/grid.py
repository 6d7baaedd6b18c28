"""The grid: which runs are missing, running them through joblib, and recording each at once."""

import json
import os
import shutil
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from ..storage import to_json
from ..training import default_device
from . import records
from .fingerprint import fingerprint
from .records import Record

T = TypeVar("T")
Run = Callable[..., Iterable[dict[str, Any]]]


class FailedRunsError(RuntimeError):
    """Some jobs failed. The others are recorded, and ``results`` holds them."""

    results: pd.DataFrame


class StaleRecordsError(RuntimeError):
    """The library no longer gives the numbers that the published records were made with."""


_checkpoints: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


def checkpoint(name: str) -> Path | None:
    """A path for ``train(checkpoint=...)`` that belongs to the job that is running.

    It lies beside your records, and is deleted once the job is recorded. It is ``None`` where
    nothing is recorded, as in the quick profile.
    """
    folder = _checkpoints.get()
    return folder / f"{name}.checkpoint" if folder else None


def _job(run: Run, case: Record, seeds: list[int], key: str, checkpoints: Path | None) -> Record:
    token = _checkpoints.set(checkpoints)
    start, record = time.perf_counter(), {"key": key, "case": case, "seeds": seeds}
    try:
        rows = json.loads(to_json(list(run(seeds, **case))))
        if {row.get("seed") for row in rows} != set(seeds):
            raise ValueError(
                "A run must yield a dict with a 'seed' for each seed that it is given."
            )
    except Exception as error:
        return record | {"error": error, "traceback": traceback.format_exc()}
    finally:
        _checkpoints.reset(token)
    return record | records.provenance(time.perf_counter() - start) | {"rows": rows}


def _untimed(row: Record) -> Record:
    return {name: value for name, value in row.items() if not name.endswith("seconds")}


def _agree(old: Any, new: Any) -> bool:
    """Whether two results are equal, to the rounding of a few steps on another processor."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_agree(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        with suppress(TypeError, ValueError):  # arrays are rounded, so judge each one whole
            before, after = (np.nan_to_num(np.array(own, float)) for own in (old, new))
            limit = 2e-3 * np.linalg.norm(before) + 1e-5
            return before.shape == after.shape and bool(np.linalg.norm(after - before) <= limit)
        return len(old) == len(new) and all(map(_agree, old, new))
    if isinstance(old, float) and isinstance(new, float):
        # The floor is for statistics near zero, such as a rank correlation.
        return bool(np.isclose(old, new, rtol=2e-3, atol=3e-4, equal_nan=True))
    return old == new


class Lab:
    """A notebook's profile, and the folders of its records.

    Parameters
    ----------
    profile
        ``"paper"`` reuses and writes records; ``"quick"`` trains afresh and writes nothing.
        By default ``UQLIB_PROFILE``, or ``"quick"``.
    folder
        Where new records go. By default ``UQLIB_RECORDS``, or ``uqlib-runs``.
    published
        The book's own records, which are only read.
    fresh
        Ignore every record, and train again. By default, whether ``UQLIB_FRESH`` is 1.
    """

    def __init__(
        self,
        profile: str | None = None,
        folder: str | os.PathLike | None = None,
        published: str | os.PathLike = "../results",
        fresh: bool | None = None,
    ):
        self.profile = profile or os.environ.get("UQLIB_PROFILE") or "quick"
        if self.profile not in ("quick", "paper"):
            raise ValueError(f"The profile must be 'quick' or 'paper', not {self.profile!r}.")
        self.folder = Path(folder or os.environ.get("UQLIB_RECORDS") or "uqlib-runs")
        self.published = Path(published)
        self.fresh = os.environ.get("UQLIB_FRESH") == "1" if fresh is None else fresh

    def pick(self, *, paper: T, quick: T) -> T:
        """The value for this profile."""
        return paper if self.profile == "paper" else quick

    def grid(
        self,
        name: str,
        run: Run,
        cases: Sequence[Record],
        seeds: Iterable[int],
        *,
        stack: int = 20,
        probe: Sequence[Record] = (),
    ) -> pd.DataFrame:
        """Every case at every seed, as a table of the cases' settings and the runs' results.

        ``run(seeds, **case)`` yields one or more dicts for each seed, each with its ``"seed"``.
        A job is one case at up to ``stack`` seeds, and is recorded as soon as it ends. Jobs go
        through joblib: ``joblib.parallel_config`` says where they run and, unless
        ``UQLIB_JOBS`` does, how many at once.

        A record is reused only for the same case, and the same code and variables of yours that
        ``run`` reaches. ``probe`` holds tiny cases that are run on every call: when their results
        drift, the library has changed, and the records made before are stale. Results whose names
        end in ``seconds`` may drift.
        """
        seeds, code = sorted({int(seed) for seed in seeds}), fingerprint(run)
        keys = [fingerprint(code, sorted(case.items())) for case in cases]
        to_json(cases)  # fails now, not after the training, if a setting cannot be recorded
        folders, era = self._usable(name, run, code, probe)
        resumes = self.profile == "paper" and not self.fresh
        done: dict[tuple[str, int], Record] = {}
        for folder, tag in folders if resumes else ():
            for key in keys:
                for record in records.read(folder, f"{tag}{key}-*.json"):
                    done.update({(key, seed): record for seed in record["seeds"]})

        def stem(key: str, seeds: list[int]) -> Path:
            return self.folder / name / f"{era}{key}-{fingerprint(seeds)[:6]}"

        # Blocks do not depend on what is done, so a resumed grid stacks the same seeds together.
        blocks = [seeds[start : start + stack] for start in range(0, len(seeds), stack)]
        jobs = [
            joblib.delayed(_job)(run, case, missing, key, stem(key, missing) if resumes else None)
            for key, case in dict(zip(keys, cases)).items()
            for block in blocks
            if (missing := [seed for seed in block if (key, seed) not in done])
        ]
        failed = []
        at_once = int(os.environ.get("UQLIB_JOBS") or 0) or None
        finished = joblib.Parallel(at_once, return_as="generator_unordered", batch_size=1)(jobs)
        quiet = self.profile == "quick" or not jobs
        for record in tqdm(finished, name, len(jobs), unit="job", leave=False, disable=quiet):
            if "error" in record:
                failed.append(record)
                continue
            done.update({(record["key"], seed): record for seed in record["seeds"]})
            if self.profile == "paper":
                path = stem(record["key"], record["seeds"])
                records.write(path.with_suffix(".json"), record)
                shutil.rmtree(path, ignore_errors=True)  # its checkpoints

        table = pd.DataFrame(
            case | row
            for key, case in zip(keys, cases)
            for seed in seeds
            for row in done.get((key, seed), {}).get("rows", ())
            if row["seed"] == seed
        )
        if failed:
            lines = [f"{job['case']}, seeds {job['seeds']}: {job['error']!r}" for job in failed]
            error = FailedRunsError(
                f"{len(failed)} of {len(jobs)} jobs of {name} failed, and the others were kept.\n"
                + "\n".join([*lines, "The first one's traceback:", failed[0]["traceback"]])
            )
            error.results = table
            raise error
        return table

    def _usable(
        self, name: str, run: Run, code: str, probe: Sequence[Record]
    ) -> tuple[list[tuple[Path, str]], str]:
        """The folders and name prefixes of records that are not stale; the prefix for new ones."""
        folders = [self.published / name, self.folder / name]
        if not probe:
            return [(folder, "") for folder in folders], ""
        start, key = time.perf_counter(), fingerprint(code, probe)
        with default_device("cpu"):
            results = [[_untimed(row) for row in run([0], **case)] for case in probe]
            rows = json.loads(to_json(results))
            now = records.provenance(time.perf_counter() - start)
        known = [records.read(folder, f"probe-{key}-*.json") for folder in folders]
        usable = [
            (folder, record["era"])
            for folder, found in zip(folders, known)
            for record in found
            if _agree(record["rows"], rows)
        ]
        if known[0] and not any(folder == folders[0] for folder, _ in usable):
            message = (
                f"The published records of {name} are stale: the library's results have changed."
            )
            if os.environ.get("UQLIB_CHECK_RECORDS"):
                raise StaleRecordsError(f"{message} Undo that change, or run `make reproduce`.")
            warnings.warn(f"{message} They will not be used.", stacklevel=3)
        own = [era for folder, era in usable if folder == folders[1]]
        era = own[0] if own else f"{fingerprint(rows)[:6]}-"
        if self.profile == "paper" and not own:
            record = {"era": era, "cases": probe, "rows": rows} | now
            records.write(folders[1] / f"probe-{key}-{era[:-1]}.json", record)
        return usable, era
