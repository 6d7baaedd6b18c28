"""The memory that scoring depth maps takes, against the number of images. Needs Linux."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch

from uqlib import networks

from .common import report
from .scale import megabytes

SIZE = (128, 160)


def _measure(count):
    sys.path.insert(0, str(Path(__file__).parents[1] / "notebooks" / "deqr"))
    import depth_scores

    test = depth_scores.made_up(SIZE, 32)[0][np.arange(count) % 32]
    head = networks.EvidentialQuantileHead(depth_scores.Q)
    network = networks.HeadedPixels(networks.UNet(head.n_outputs, width=4), head)
    photos = torch.from_numpy(test.photos)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = megabytes("VmRSS")
    depth_scores.measure([network], 0, (0, 1), test, [photos, photos[:16], photos[:1]])
    return megabytes("VmHWM") - before


if __name__ == "__main__":
    rows, first = [], None
    for count in (100, 400, 3200):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            extra = pool.submit(_measure, count).result()
        first = first or extra
        rows.append([f"{count:,}", f"{extra:.0f} MB", f"{extra / first:.2f}×"])
    note = "Scoring a narrow U-Net at 128 × 160, beyond the memory of the images themselves."
    report("depth", ["test images", "peak memory", "ratio"], rows, note)
