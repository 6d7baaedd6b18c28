"""IntervalRegressor against boosted trees, at 90%: python -m benchmarks.intervals [set ...]"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import uqlib
from uqlib import datasets, metrics

from . import head_to_head

HERE = Path(__file__).parent
TREES = HERE.parent / ".venv-trees" / "bin" / "python"
SETS = [*datasets.UCI, "student", "california", "repairs"]


def load(name):
    if name == "repairs":
        X = datasets.repairs()
        return X, X.pop("cost")
    return datasets.load(name)


def ours(X, y, split, seed):
    start = time.process_time()
    model = uqlib.IntervalRegressor(random_state=seed, device="cpu")
    model.fit(X.iloc[split.train], y.iloc[split.train])
    seconds, new = time.process_time() - start, X.iloc[split.test]
    return np.insert(model.predict_interval(new, 0.9), 1, model.predict(new), 1), seconds


def trees(X, y, split, seed):
    job = {"X": X.to_dict("list"), "y": y.tolist(), "seed": seed}
    job |= {"train": split.train.tolist(), "test": split.test.tolist()}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "job.json").write_text(json.dumps(job))
        printed = subprocess.check_output([TREES, HERE / "trees.py", path], cwd=folder)
    return json.loads(printed.splitlines()[-1])


def measure(name):
    X, y = load(name)
    count = 5 if len(y) < 1_500 else 1
    for seed, split in enumerate(datasets.standard_splits(len(y), count)):
        truth = y.iloc[split.test]
        by_method = {"interval": ours(X, y, split, seed), **trees(X, y, split, seed)}
        for method, (predicted, seconds) in by_method.items():
            interval = np.sort(np.array(predicted)[:, [0, 2]])
            yield {
                **{"dataset": name, "split": seed, "method": method, "test_rows": len(truth)},
                "interval_score": metrics.interval_score(truth, interval, 0.9),
                "coverage": metrics.picp(truth, interval),
                "rmse": metrics.rmse(truth, np.array(predicted)[:, 1]),
                "seconds": seconds,
            }


def main():
    torch.set_num_threads(1)  # every method gets one thread, and is timed by its processor time
    (folder := HERE / "results" / "intervals").mkdir(exist_ok=True)
    for name in sys.argv[1:] or SETS:
        table = pd.DataFrame(measure(name))
        table.to_csv(folder / f"{name}.csv", index=False, float_format="%.5g")
        print(name, table.groupby("method", sort=False).mean(numeric_only=True).iloc[:, 2:])
    head_to_head.publish()


if __name__ == "__main__":
    main()
