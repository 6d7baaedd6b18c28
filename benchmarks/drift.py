"""Calibration through twelve years of daily ridership, forecast 14 days ahead."""

import runpy
import warnings

import numpy as np
import pandas as pd

import uqlib

from .tables import HERE, from_r

BACKTEST = runpy.run_path(str(HERE.parent / "notebooks" / "beyond" / "backtest.py"))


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
        interval = BACKTEST["limits"](quantiles, y["2004":], first, 1, way, 365, late=13)
        years = BACKTEST["by_period"](y["2005":], interval, "Y")
        rows += [[way, year, *scores] for year, scores in years.items()]
    yearly = pd.DataFrame(rows, columns=["way", "year", "coverage", "interval_score", "days"])
    yearly.to_csv(
        HERE.parent / "notebooks" / "beyond" / "chicago.csv", index=False, float_format="%.4g"
    )
    print(yearly.pivot(index="year", columns="way").iloc[:, :6].round(3))
    print(yearly.groupby("way").apply(lambda way: np.average(way.interval_score, weights=way.days)))


if __name__ == "__main__":
    main()
