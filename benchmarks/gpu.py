"""``make gpu-check``: the CUDA tests, and every estimator on the CPU and on the GPU.

It downloads nothing, and writes gpu-report.md, which holds no path and no data.
"""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.base import clone

import uqlib
from uqlib.runs.display import Markup, markdown_table

from .common import machine

ROOT = Path(__file__).parents[1]
#: The most that one model's limits may differ between devices, in standard deviations of y; and
#: the most that a model trained on the GPU may lose in interval score, since its masks differ.
SAME_WEIGHTS, SAME_SETTINGS = 1e-3, 1.15
STEPS = {"n_steps": 1000}
MODELS = {
    "`EvidentialRegressor`": uqlib.EvidentialRegressor(**STEPS),
    "`EvidentialQuantileRegressor`": uqlib.EvidentialQuantileRegressor(**STEPS),
    "`MCDropoutRegressor`": uqlib.MCDropoutRegressor(**STEPS),
    "`BayesianRegressor`": uqlib.BayesianRegressor(**STEPS),
    "`DeepEnsembleRegressor`": uqlib.DeepEnsembleRegressor(**STEPS),
    "the same, 50 members": uqlib.DeepEnsembleRegressor(**STEPS, n_members=50),
    "`IntervalRegressor`": uqlib.IntervalRegressor(**STEPS),
    "`RBARegressor`": uqlib.RBARegressor(**STEPS),
    "`GaussianProcessRegressor`": uqlib.GaussianProcessRegressor(n_steps=10),
}


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.5 * rng.normal(size=rows)


def timed_fit(model, device, X, y, **changes):
    model, start = clone(model).set_params(device=device, random_state=0), time.perf_counter()
    model.set_params(**changes).fit(X, y)
    torch.cuda.synchronize()
    return model, time.perf_counter() - start


def compare(model, fitting, test):
    """One row of the report, and whether the devices agree."""
    seconds, scores, gaps = [], [], []
    for device, fast in (("cpu", "0"), ("cuda", "0"), ("cuda", "1")):
        with (
            mock.patch.dict(os.environ, UQLIB_FAST_GPU=fast),
            tempfile.TemporaryDirectory() as folder,
        ):
            timed_fit(
                model, device, *(array[:300] for array in fitting), n_steps=5
            )  # loads kernels
            fitted, time_taken = timed_fit(model, device, *fitting)
            fitted.save(path := Path(folder) / "model")
            here, on_cpu = (each.predict_interval(test[0]) for each in (fitted, uqlib.load(path)))
        seconds.append(time_taken)
        scores.append(uqlib.metrics.interval_score(test[1], here, 0.9))
        gaps.append(np.abs(here - on_cpu).max() / test[1].std())
    chosen = next(timed_fit(model, "auto", *fitting, n_steps=1)[0].network_.parameters()).device
    gap, ratio = max(gaps), max(scores[1:]) / scores[0]
    speeds = [f"{seconds[0] / taken:.1f}×" for taken in seconds[1:]]
    row = [f"{seconds[0]:.1f} s", *speeds, chosen.type, f"{gap:.0e}", f"{ratio:.3f}"]
    return row, gap < SAME_WEIGHTS and ratio < SAME_SETTINGS


def cuda_tests(fast):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_cuda.py"]
    command.append("tests/test_stand_in_gpu.py")
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"UQLIB_FAST_GPU": fast}, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    failed = re.findall(r"(?m)^(?:FAILED|ERROR) \S*::(.*?)(?: - .*)?$", done.stdout)
    summary = (done.stdout.strip().splitlines() or ["pytest did not run"])[-1]
    return "; ".join([summary, *failed]), not done.returncode


def main():
    if not torch.cuda.is_available():
        cause = "finds none" if torch.version.cuda else "was built without CUDA"
        print(f"No GPU was checked: this torch, {torch.__version__}, {cause}.")
        return 0
    torch.set_num_threads(min(2, torch.get_num_threads()))  # as in Colab
    fitting, test, rows = sample(5000, 0), sample(2000, 1), []
    first = MODELS["`EvidentialRegressor`"]
    starts = [timed_fit(first, d, *test, n_steps=5)[1] for d in ("cpu", "cuda", "cuda")]
    (plain, passed), (fast, also) = cuda_tests("0"), cuda_tests("1")
    passed &= also
    for name, model in MODELS.items():
        try:
            row, agrees = compare(model, fitting, test)
        except Exception as error:  # the report must still be written
            row, agrees = [f"{type(error).__name__}: {str(error)[:100]}", *[""] * 5], False
        rows.append([Markup(name + ("" if agrees else " **FAILED**")), *row])
        passed &= agrees
        print(*rows[-1], flush=True)
    header = ["", "CPU fit", "GPU, plain", "GPU, fast", Markup('`"auto"`'), "gap", "score ratio"]
    report = (
        f"{markdown_table(header, rows)}\n\n"
        f"{'Passed' if passed else '**Failed**'}. CUDA tests with the plain step: {plain}. "
        f"With the fast step: {fast}. A first GPU fit takes {starts[1] - starts[2]:.1f} s more. "
        f"Measured on {torch.cuda.get_device_name()} "
        f"and {torch.get_num_threads()} threads of {machine()}, with torch {torch.__version__} and "
        f"Python {platform.python_version()}.\n"
    )
    Path("gpu-report.md").write_text(report, encoding="utf-8")
    print(f"\n{report}\nThis is saved as gpu-report.md, which you can send us.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
