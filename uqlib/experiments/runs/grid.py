"""The grid: which runs are missing, running them through joblib, and recording each at once."""

import itertools
import json
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import joblib
import pandas as pd
from tqdm.auto import tqdm

from uqlib.training.storage import to_json

from . import probes, records
from .fingerprint import fingerprint
from .probes import StaleRecordsError as StaleRecordsError
from .records import Record

T = TypeVar("T")
Run = Callable[..., Iterable[dict[str, Any]]]


class FailedRunsError(RuntimeError):
    """Some jobs failed. The others are recorded, and ``results`` holds them."""

    results: pd.DataFrame


_checkpoints: ContextVar[Path | None] = ContextVar("checkpoints", default=None)


def checkpoint(name: str) -> Path | None:
    """A path for ``train(checkpoint=...)`` that belongs to the job that is running.

    It lies beside your records, and is deleted once the job is recorded. It is ``None`` where
    nothing is recorded, as in the quick profile.

    Parameters
    ----------
    name
        Tells the job's networks apart.
    """
    folder = _checkpoints.get()
    return folder / f"{name}.checkpoint" if folder else None


def _job(run: Run, case: Record, seeds: list[int], key: str, checkpoints: Path | None) -> Record:
    token = _checkpoints.set(checkpoints)
    start, record = time.perf_counter(), {"key": key, "case": case, "seeds": seeds}
    allocations = records.gpu_allocations()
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
    seconds, on_gpu = time.perf_counter() - start, records.gpu_allocations() > allocations
    return record | records.provenance(seconds, on_gpu) | {"rows": rows}


def _duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 90 else ("s", 1)
    return f"{seconds / size:.{1 if unit == 'h' else 0}f} {unit}"


def _forecast(missing: Sequence[tuple[Record, list[int]]], folders: Sequence[Path]) -> str:
    """How long these jobs took when recorded, by whatever code, at the same time for each seed."""
    known = {
        to_json(sorted(record["case"].items())): record
        for folder in folders
        for record in records.read(folder, "*-*.json")
        if "case" in record
    }
    found = [(known.get(to_json(sorted(case.items()))), len(seeds)) for case, seeds in missing]
    timed = [(record, count) for record, count in found if record]
    if not timed:
        return "No record says how long they take."
    seconds = sum(record["seconds"] * count / len(record["seeds"]) for record, count in timed)
    which = "they" if len(timed) == len(missing) else f"{len(timed)} of them"
    devices = " and ".join(sorted({record["device"] for record, _ in timed}))
    return f"When recorded, {which} took {_duration(seconds)} in all, on {devices}."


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
        """The value for this profile.

        Parameters
        ----------
        paper
            The value for the published experiment.
        quick
            The value for a short trial.
        """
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

        A job is one case at several seeds, and is recorded as soon as it ends. Jobs go through
        joblib: ``joblib.parallel_config`` says where they run and, unless ``UQLIB_JOBS`` does, how
        many at once. A record is reused only for the same case, and the same code and variables of
        yours that ``run`` reaches.

        Parameters
        ----------
        name
            The experiment's, and that of its folder of records.
        run
            ``run(seeds, **case)`` yields one or more dicts for each seed, each with its ``"seed"``.
        cases
            A dict of settings for each case.
        seeds
            The seeds at which each case is run.
        stack
            The most seeds in one job.
        probe
            Tiny cases that are run on every call: when their results drift, the library has
            changed, and the records made before are stale. Results whose names end in ``seconds``
            may drift.
        """
        to_json(cases)  # fails now, not after the training, if a setting cannot be recorded
        seeds, own = sorted({int(seed) for seed in seeds}), self.folder / name
        folders = [self.published / name, own]
        codes = probes.code_keys(run, folders)
        keys = [fingerprint(codes[0], sorted(case.items())) for case in cases]
        eras, era = [probes.Era(folder, "") for folder in folders], ""
        if probe:
            eras, now = probes.usable_eras(run, codes, probe, *folders)
            era = now["era"]
            if self.profile == "paper" and probes.Era(own, era) not in eras:
                records.write(own / f"probe-{fingerprint(codes[0], probe)}-{era[:-1]}.json", now)
        resumes = self.profile == "paper" and not self.fresh
        done: dict[tuple[str, int], Record] = {}
        for (folder, prefix), code in itertools.product(eras if resumes else (), codes[::-1]):
            for key, case in zip(keys, cases):
                pattern = f"{prefix}{fingerprint(code, sorted(case.items()))}-*.json"
                for record in records.read(folder, pattern):
                    done.update({(key, seed): record for seed in record["seeds"]})

        def stem(key: str, seeds: list[int]) -> Path:
            return own / f"{era}{key}-{fingerprint(seeds)[:6]}"

        # Blocks do not depend on what is done, so a resumed grid stacks the same seeds together.
        blocks = [seeds[start : start + stack] for start in range(0, len(seeds), stack)]
        wanted = dict(zip(keys, cases))
        todo = [
            (key, missing)
            for key in wanted
            for block in blocks
            if (missing := [seed for seed in block if (key, seed) not in done])
        ]
        if todo and self.profile == "paper":
            missing_jobs = [(wanted[key], left) for key, left in todo]
            self._announce(name, missing_jobs, len(wanted) * len(blocks))
        jobs = [
            joblib.delayed(_job)(run, wanted[key], left, key, stem(key, left) if resumes else None)
            for key, left in todo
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

    def _announce(self, name: str, missing: Sequence[tuple[Record, list[int]]], jobs: int) -> None:
        """Say what is about to be trained, while there is time to stop it."""
        lines = [f"{name}: {len(missing)} of {jobs} jobs are missing, and will now be trained."]
        lines.append(_forecast(missing, [self.published / name, self.folder / name]))
        if not self.published.is_dir():
            lines.append(f"The book's records are not here, in {self.published}.")
        if "google.colab" in sys.modules and "drive" not in self.folder.parts:
            lines.append("Colab deletes its files when it stops: ON_DRIVE keeps your records.")
        print(" ".join(lines), file=sys.stderr, flush=True)
