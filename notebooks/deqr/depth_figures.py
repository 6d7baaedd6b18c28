"""The figures and phrases that both depth chapters draw from their records."""

import functools
import timeit

import numpy as np

import uqlib
from depth_scores import two_of
from uqlib import plots

METHODS = ["dropout", "ensemble", "evidential_quantile"]
EDGES = {"depth_edges": "follows depth edges", "photo_edges": "follows photo edges"}
EDGES |= {"ause": "AUSE, epistemic", "ause_width": "AUSE, band width"}


def draw(results, scene, photo=None):
    """Each method's quantiles and spread on the recorded images of one scene."""
    rows = {}
    for method, run in results.iterrows():
        row = {} if photo is None else {"photo": photo}
        for number, (low, high, spread) in enumerate(np.array(run[f"{scene}_maps"]), 1):
            maps = {"5%": np.log(low.clip(0.1)), "95%": np.log(high.clip(0.1))}
            maps |= {"error": run.error_maps[number - 1]} if scene == "indoors" else {}
            maps |= {"epistemic": spread}
            prefix = f"{number}: " if photo is None else ""
            row |= {prefix + name: own for name, own in maps.items()}
        rows[plots.NAMES[method].replace(" ", "\n")] = row
    ranges = {}
    for name in (name for name in row if "%" in name):  # the methods share a quantile's scale
        ranges[name] = tuple(np.percentile([own[name] for own in rows.values()], [1, 99]))
    plots.maps(rows, ranges)


def show_photos(test, road):
    test, road = test[two_of(len(test))], road[two_of(len(road))]
    shown = enumerate(zip(test.photos, test.disparity, road.photos), 1)
    names = ["indoors", "disparity", "road"]
    plots.maps({f"image {number}": dict(zip(names, own)) for number, own in shown}, {})


def draw_detection(results):
    entropy = {
        method: {"indoors": run.indoors_entropy, "road": run.road_entropy}
        for method, run in results.iterrows()
    }
    plots.detection(entropy, "mean entropy (nats)")


def relative_times(one, evidential, x):
    """Five dropout passes, five members, and the evidential network, over the last one's time."""
    calls = [([one], x, 5), ([one] * 5, x), ([evidential], x)]
    work = [functools.partial(uqlib.predict_pixels, *call) for call in calls]
    seconds = np.min([[timeit.timeit(own, number=1) for own in work] for _ in range(5)], 0)
    return seconds / seconds[-1]


def listed(values, form):
    return ", ".join(f"{plots.NAMES[m].lower()} {value:{form}}" for m, value in values.items())
