"""Timing, and the tables that the book includes."""

import os
import platform
import re
import time
from pathlib import Path

import torch

from uqlib.runs.display import Markup, markdown_table


def best_times(work, rounds=3):
    """Each named function's least time. They take turns, so that drift affects them alike."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, function in work.items():
            start = time.perf_counter()
            function()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def machine():
    info = Path("/proc/cpuinfo")
    processor = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{processor[1] if processor else platform.processor()}, {os.cpu_count()} cores"


def report(name, header, rows, note=""):
    """Print a Markdown table, and write it to ``results/``."""
    table = markdown_table([*map(Markup, header)], [map(Markup, row) for row in rows])
    text = f"{table}\n\n{note} Measured on {machine()}, torch {torch.__version__}.\n"
    print(text)
    (Path(__file__).parent / "results" / f"{name}.md").write_text(text.replace("\n ", "\n"))
