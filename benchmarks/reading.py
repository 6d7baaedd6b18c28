"""read_table against pandas.read_csv. Each read runs in a process of its own. Needs Linux."""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import uqlib

from .common import report
from .scale import megabytes

STYLES = {
    "plain": {},
    "German": {"sep": ";", "decimal": ",", "encoding": "cp1252", "date_format": "%d.%m.%Y"},
}


def write(path, rows, style):
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1500).strftime(style.get("date_format", "%Y-%m-%d"))
    table = {
        "town": rng.choice(["Zürich", "Malmö", "Lyon", "Bath"], rows),
        "area": rng.lognormal(4, 1, rows).round(2),
        "rooms": rng.integers(1, 9, rows),
        "price": rng.lognormal(12, 1, rows),
        "sold": rng.choice(days, rows),
    }
    pd.DataFrame(table).to_csv(path, index=False, **style)


def _measure(reader, path, options):
    reader(path.with_name("small.csv"), **options)  # first calls are not timed
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, start = megabytes("VmRSS"), time.process_time()
    reader(path, **options)
    return time.process_time() - start, megabytes("VmHWM") - before


def main():
    measurements, context = [], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["uqlib"])
    for name, style in STYLES.items():
        conventions = {key: value for key, value in style.items() if key != "date_format"}
        for rows in (100_000, 1_000_000):
            with tempfile.TemporaryDirectory() as folder, context.Pool(1, None, (), 1) as pool:
                write(path := Path(folder) / "table.csv", rows, style)
                write(path.with_name("small.csv"), 100, style)
                turn = (pd.read_csv, path, conventions), (uqlib.read_table, path, {})
                rounds = [[pool.apply(_measure, read) for read in turn] for _ in range(3)]
            pandas_costs, our_costs = np.min(rounds, axis=0)
            costs = zip(our_costs, pandas_costs, ("{:.1f} s", "{:.0f} MB"))
            cells = [f"{form.format(cost)} ({cost / base:.1f}×)" for cost, base, form in costs]
            measurements.append([name, f"{rows:,}", *cells])
    note = (
        "Five columns: text, two of decimals, whole numbers and dates. Each ratio is to "
        "`pandas.read_csv`, which is told the file's conventions and leaves the dates as text."
    )
    report("reading", ["file", "rows", "time", "added memory"], measurements, note)


if __name__ == "__main__":
    main()
