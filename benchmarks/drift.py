"""Calibration through twelve years of daily ridership, forecast 14 days ahead."""

import runpy
import warnings

import numpy as np
import pandas as pd

import uqlib

from .tables import HERE, from_r

BACKTEST = runpy.run_path(str(HERE.parent / "notebooks" / "beyond" / "backtest.py"))
#: A forecast 14 days ahead is judged after this many later ones have been made.
DELAY = 13


def with_update(model, X, y, first):
    """The 90% intervals from row ``first`` on, by ``update`` at its defaults, once a day."""
    model.calibrate(X[: first - DELAY], y[: first - DELAY])
    intervals = []
    for today in range(first, len(y)):
        intervals.append(model.predict_interval(X[today : today + 1], 0.9))
        known = slice(today - DELAY, today - DELAY + 1)
        model.update(X[known], y[known], delay=DELAY)
    return np.concatenate(intervals)


def main():
    warnings.simplefilter("ignore", uqlib.UnfamiliarRowsWarning)  # the dates are, on purpose
    table = from_r("modeldata", "Chicago")
    table.index = table["date"] = pd.to_datetime(table["date"])
    # The stations' columns are 14 days old. The weather is the day's own, and so is left out.
    X, y = table.loc[:, "Austin":"California"].join(table["date"]), table["ridership"]
    model = uqlib.IntervalRegressor(random_state=0).fit(X[:"2003"], y[:"2003"])
    quantiles, first = BACKTEST["uncalibrated"](model, X["2004":]), len(y["2004":"2004"])
    rows = []
    for way in ("fixed", "rolling", "adaptive"):
        interval = BACKTEST["limits"](quantiles, y["2004":], first, 1, way, 365, late=DELAY)
        years = BACKTEST["by_period"](y["2005":], interval, "Y")
        rows += [[way, year, *scores] for year, scores in years.items()]
    interval = with_update(model, X["2004":], y["2004":], first)
    years = BACKTEST["by_period"](y["2005":], interval, "Y")
    rows += [["update", year, *scores] for year, scores in years.items()]
    yearly = pd.DataFrame(rows, columns=["way", "year", "coverage", "interval_score", "days"])
    yearly.to_csv(
        HERE.parent / "notebooks" / "beyond" / "chicago.csv", index=False, float_format="%.4g"
    )
    print(yearly.pivot(index="year", columns="way").iloc[:, :8].round(3))
    print(yearly.groupby("way").apply(lambda way: np.average(way.interval_score, weights=way.days)))


if __name__ == "__main__":
    main()
