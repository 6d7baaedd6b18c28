"""The public tables that the two papers use."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from uqlib.distributions.base import Array

from .files import PACKED_SOURCES, fetch, unpacked

#: The nine sets of DEQR's Table 2.
UCI = ("boston", "concrete", "energy", "kin8nm", "naval", "power", "protein", "wine", "yacht")


@dataclass(frozen=True, eq=False)
class Table:
    """Inputs and a target, with the target's unit and the credit. Unpacks as ``X, y``."""

    X: pd.DataFrame  #: the inputs
    y: pd.Series  #: the target
    unit: str  #: the target's
    credit: str  #: who published it

    def __iter__(self) -> Any:
        return iter((self.X, self.y))

    def describe(self) -> pd.DataFrame:
        """One row: the size, the target with its unit and range, and the source."""
        row = {
            "rows": len(self.y),
            "inputs": self.X.shape[1],
            "target": self.y.name,
            "unit": self.unit,
            "range": f"{self.y.min():.4g} to {self.y.max():.4g}",
            "source": self.credit,
        }
        return pd.DataFrame([row], [""])


def _named(names: str, **options: Any) -> dict[str, Any]:
    return {"names": names.split(), **options}


_spaced = partial(_named, sep=r"\s+")

# name: file, reader's options, target, unit, credit
_TABLES: dict[str, tuple[str, dict[str, Any], str, str, str]] = {
    "boston": (
        "uci/boston_housing.txt",
        _spaced("CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT MEDV"),
        "MEDV",
        "$1,000",
        "Harrison and Rubinfeld 1978",
    ),
    "concrete": (
        "uci/Concrete_Data.xls",
        _named("cement slag ash water plasticizer coarse fine age strength"),
        "strength",
        "MPa",
        "Yeh 1998",
    ),
    "energy": (
        "uci/ENB2012_data.xlsx",
        _named(
            "compactness surface wall roof height orientation glazing glazing_layout "
            "heating_load cooling_load",
            usecols=range(10),
        ),
        "heating_load",
        "kWh/m²",
        "Tsanas and Xifara 2012",
    ),
    "kin8nm": ("uci/dataset_2175_kin8nm.csv", {}, "y", "distance", "DELVE"),
    "naval": (
        "uci/naval.txt",
        _spaced(
            "lp v GTT GTn GGn Ts Tp T48 T1 T2 P48 P1 P2 Pexh TIC mf compressor_decay turbine_decay"
        ),
        "compressor_decay",
        "coefficient",
        "Coraddu et al. 2014",
    ),
    "power": ("uci/Folds5x2_pp.xlsx", {"sheet_name": "Sheet5"}, "PE", "MW", "Tüfekci 2014"),
    "protein": ("uci/CASP.csv", {}, "RMSD", "Å", "Rana 2013"),
    "wine": ("uci/winequality-red.csv", {"sep": ";"}, "quality", "score", "Cortez et al. 2009"),
    "yacht": (
        "uci/yacht_hydrodynamics.data",
        _spaced(
            "buoyancy prismatic length_displacement beam_draught length_beam froude resistance"
        ),
        "resistance",
        "per unit weight",
        "Gerritsma, Onnink and Versluis 1981",
    ),
    "student": ("uci/student-por.csv", {}, "G3", "grade, 0 to 20", "Cortez and Silva 2008"),
    "household_power": (
        "uci/household_power_consumption.txt",
        {"sep": ";", "na_values": ["?", " "]},
        "Global_active_power",
        "kW",
        "Hébrail and Bérard",
    ),
    "california": (
        "california/cal_housing.data",
        _named("Longitude Latitude HouseAge rooms bedrooms Population households MedInc value"),
        "MedHouseVal",
        "$100,000",
        "Pace and Barry 1997",
    ),
}
_TABLES["household_full"] = ("uci/household_full.zip", *_TABLES["household_power"][1:])
# Where the DEQR authors' protocol differs.
_AUTHORS_TARGETS = {"energy": "cooling_load", "naval": "turbine_decay"}
_AUTHORS_OPTIONS: dict[str, dict] = {"power": {"sheet_name": "Sheet1"}, "yacht": {"skiprows": 1}}


def _read(file: str, options: dict[str, Any], path: str | os.PathLike | None) -> pd.DataFrame:
    if ".xls" in file:
        return pd.read_excel(path or fetch(file), engine="calamine", **options)
    return pd.read_csv(path or (unpacked if file in PACKED_SOURCES else fetch)(file), **options)


def _indexed_by_time(household: pd.DataFrame) -> pd.DataFrame:
    """Each time of day is parsed once, since two million rows share 1,440 of them."""
    minute, times = pd.factorize(household.pop("Time"))
    days = pd.to_datetime(household.pop("Date").to_numpy(), format="%d/%m/%Y")
    return household.set_index(days + pd.to_timedelta(times)[minute])


def _per_household(california: pd.DataFrame) -> pd.DataFrame:
    """The census's totals as averages, in scikit-learn's form."""
    columns = "MedInc HouseAge AveRooms AveBedrms Population AveOccup Latitude Longitude"
    averages = california.assign(
        AveRooms=california.rooms / california.households,
        AveBedrms=california.bedrooms / california.households,
        AveOccup=california.Population / california.households,
    )
    return averages[columns.split()].assign(MedHouseVal=california.value / 100_000)


def load(
    name: str,
    protocol: Literal["standard", "authors"] = "standard",
    path: str | os.PathLike | None = None,
) -> Table:
    """A table of ``UCI``, or ``"student"``, ``"california"``, ``"household_full"`` (four years of
    minutes) or ``"household_power"`` (its first 26 days).

    The DEQR authors' protocol differs from the standard one (Hernández-Lobato and Adams 2015):
    it predicts energy's cooling load and naval's turbine decay, reads power's first sheet, and
    drops yacht's first row.

    Household power is indexed by time, and its inputs are of the same minute as its target: to
    forecast, use :func:`windows`. Boston's column B rests on a racist premise; the set is here
    only to reproduce published benchmarks.

    Parameters
    ----------
    name
        The table's.
    protocol
        ``"standard"``, or ``"authors"`` for DEQR's.
    path
        Another file of the same layout, to read in its place.
    """
    if name not in _TABLES or protocol not in ("standard", "authors"):
        raise ValueError(
            f"There is no table {name!r} with protocol {protocol!r}. The tables are "
            f"{sorted(_TABLES)}, and the protocols 'standard' and 'authors'."
        )
    file, options, target, unit, credit = _TABLES[name]
    authors_target = _AUTHORS_TARGETS.get(name, target)
    if protocol == "authors":
        options = options | _AUTHORS_OPTIONS.get(name, {})
    frame = _read(file, options, path)
    if name.startswith("household"):
        frame = _indexed_by_time(frame)
    if name == "california":
        frame = _per_household(frame)
    frame = frame.dropna()
    y = frame[authors_target if protocol == "authors" else target].astype(float)
    return Table(frame.drop(columns=[target, authors_target]), y, unit, credit)


def windows(
    table: Table, steps: int, period: str = "1min", every: int = 1
) -> tuple[Array, pd.Series]:
    """A forecasting problem: the ``steps`` rows before each target, and that target.

    The windows are (rows, steps, inputs), with the target's own past as the first input. None
    crosses a gap in the table's time index.

    Parameters
    ----------
    table
        One that is indexed by time.
    steps
        The number of rows in a window.
    period
        The time from one row to the next.
    every
        Keep one window in so many.
    """
    values = np.column_stack([table.y, table.X])
    time = table.y.index
    if not isinstance(time, pd.DatetimeIndex) or not 0 < steps < len(time):
        raise ValueError("windows needs a table indexed by time, with more rows than steps ≥ 1.")
    unbroken = sliding_window_view(time[1:] - time[:-1] == pd.Timedelta(period), steps).all(1)
    past = sliding_window_view(values[:-1], steps, axis=0).transpose(0, 2, 1)
    kept = np.flatnonzero(unbroken)[::every]
    return past[kept], table.y.iloc[steps + kept]
