"""The grid: which runs are missing, running them through joblib, and recording each at once."""

import os
import shutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import joblib
import pandas as pd
from tqdm.auto import tqdm

from uqlib.training.storage import to_json

from . import probes, records
from .fingerprint import fingerprint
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


def _job(run: Run, job: Record, checkpoints: Path | None) -> Record:
    """Run a job, which is a key, a case and seeds. Add its results to it, or else its error."""
    token = _checkpoints.set(checkpoints)
    try:
        record = records.measure(lambda: list(run(job["seeds"], **job["case"])))
        if {row.get("seed") for row in record["rows"]} != set(job["seeds"]):
            raise ValueError(
                "A run must yield a dict with a 'seed' for each seed that it is given."
            )
        return job | record
    except Exception as error:
        return job | {"error": error, "traceback": traceback.format_exc()}
    finally:
        _checkpoints.reset(token)


def _case_key(code_key: str, case: Record) -> str:
    return fingerprint(code_key, sorted(case.items()))


def _recorded(
    eras: Sequence[probes.Era], code_keys: Sequence[str], cases: dict[str, Record]
) -> dict[tuple[str, int], Record]:
    """The record of each case's key and seed that has one. The newest code's record wins."""
    return {
        (key, seed): record
        for folder, prefix in eras
        for code_key in reversed(code_keys)
        for key, case in cases.items()
        for record in records.read(folder, f"{prefix}{_case_key(code_key, case)}-*.json")
        for seed in record["seeds"]
    }


def _duration(seconds: float) -> str:
    """In the largest unit of which there are over one and a half."""
    if seconds > 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"


def _forecast(jobs: Sequence[Record], folders: Sequence[Path]) -> str:
    """How long these jobs took when recorded, by whatever code, at the same time for each seed."""
    record_of_case = {
        to_json(sorted(record["case"].items())): record
        for folder in folders
        for record in records.read(folder, "*-*.json")
        if "case" in record  # a probe has none
    }
    seconds, devices = [], set()
    for job in jobs:
        if record := record_of_case.get(to_json(sorted(job["case"].items()))):
            seconds.append(record["seconds"] * len(job["seeds"]) / len(record["seeds"]))
            devices.add(record["device"])
    if not seconds:
        return "No record says how long they take."
    which = "they" if len(seconds) == len(jobs) else f"{len(seconds)} of them"
    hardware = " and ".join(sorted(devices))
    return f"When recorded, {which} took {_duration(sum(seconds))} in all, on {hardware}."


def _failure(name: str, failed: Sequence[Record], n_jobs: int) -> FailedRunsError:
    lines = [
        f"{len(failed)} of {n_jobs} jobs of {name} failed, and the others were kept.",
        *(f"{job['case']}, seeds {job['seeds']}: {job['error']!r}" for job in failed),
        "The first one's traceback:",
        failed[0]["traceback"],
    ]
    return FailedRunsError("\n".join(lines))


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
        seeds = sorted({int(seed) for seed in seeds})
        published, folder = self.published / name, self.folder / name
        writes = self.profile == "paper"
        resumes = writes and not self.fresh
        code_keys = probes.code_keys(run, [published, folder])
        eras, prefix = probes.usable_eras(run, code_keys, probe, published, folder, writes)
        keys = [_case_key(code_keys[0], case) for case in cases]
        distinct_cases = dict(zip(keys, cases))
        done = _recorded(eras, code_keys, distinct_cases) if resumes else {}

        # Stacks do not depend on what is done, so a resumed grid stacks the same seeds together.
        stacks = [seeds[start : start + stack] for start in range(0, len(seeds), stack)]
        jobs = [
            {"key": key, "case": case, "seeds": missing}
            for key, case in distinct_cases.items()
            for stacked_seeds in stacks
            if (missing := [seed for seed in stacked_seeds if (key, seed) not in done])
        ]
        if jobs and writes:
            self._announce(name, jobs, len(distinct_cases) * len(stacks))

        failed = []
        for record in self._run_jobs(name, run, jobs, prefix):
            if "error" in record:
                failed.append(record)
            else:
                done |= {(record["key"], seed): record for seed in record["seeds"]}

        table = pd.DataFrame(
            case | row
            for key, case in zip(keys, cases)
            for seed in seeds
            if (key, seed) in done
            for row in done[key, seed]["rows"]
            if row["seed"] == seed
        )
        if failed:
            error = _failure(name, failed, len(jobs))
            error.results = table
            raise error
        return table

    def _run_jobs(self, name: str, run: Run, jobs: list[Record], prefix: str) -> Iterator[Record]:
        """Each job's record as it ends. In the paper profile, it is written to disk first."""

        def path_of(job: Record) -> Path:
            """The folder of a job's checkpoints. With ``.json``, it is the job's record."""
            return self.folder / name / f"{prefix}{job['key']}-{fingerprint(job['seeds'])[:6]}"

        writes = self.profile == "paper"
        resumes = writes and not self.fresh
        calls = [joblib.delayed(_job)(run, job, path_of(job) if resumes else None) for job in jobs]
        at_once = int(os.environ.get("UQLIB_JOBS") or 0) or None
        finished = joblib.Parallel(at_once, return_as="generator_unordered", batch_size=1)(calls)
        quiet = not (writes and jobs)
        for record in tqdm(finished, name, len(jobs), unit="job", leave=False, disable=quiet):
            if writes and "error" not in record:
                records.write(path_of(record).with_suffix(".json"), record)
                shutil.rmtree(path_of(record), ignore_errors=True)
            yield record

    def _announce(self, name: str, missing: Sequence[Record], n_jobs: int) -> None:
        """Say what is about to be trained, while there is time to stop it."""
        lines = [f"{name}: {len(missing)} of {n_jobs} jobs are missing, and will now be trained."]
        lines.append(_forecast(missing, [self.published / name, self.folder / name]))
        if not self.published.is_dir():
            lines.append(f"The book's records are not here, in {self.published}.")
        if "google.colab" in sys.modules and "drive" not in self.folder.parts:
            lines.append("Colab deletes its files when it stops: ON_DRIVE keeps your records.")
        print(" ".join(lines), file=sys.stderr, flush=True)
