import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uqlib import runs


def claim(dataset, method, metric):
    table = runs.reported().set_index(["dataset", "method", "metric"], drop=False)
    return table.sort_index().loc[[(dataset, method, metric)]].iloc[0]


YACHT = claim("yacht", "evidential_quantile", "tilted_loss")  # 0.17 ± 0.02


@pytest.mark.parametrize(
    ("ours", "row", "verdict"),
    [
        ([0.194], YACHT, "reproduced"),
        ([0.196], YACHT, "worse"),
        ([0.144], YACHT, "better"),
        ([0.19, 0.23], YACHT, "reproduced"),  # by twice the standard error
        ([0.004], claim("naval", "dropout", "tilted_loss"), "reproduced"),  # printed as 0.00
        ([0.68], claim("energy", "bdl", "r2"), "reproduced"),  # within 5% of 0.656
        ([0.70], claim("energy", "bdl", "r2"), "better"),
        ([0.60], claim("student", "rba", "r2"), "worse"),  # under 0.615 to 0.738
        ([0.95], claim("student", "dropout", "picp"), "better"),  # nearer to 95%
        ([1.0], claim("student", "ensemble", "picp"), "worse"),
    ],
)
def test_the_rule(ours, row, verdict):
    assert runs.verdict(ours, row) == verdict


def test_compare_gives_reasons_and_refuses_missing_values():
    ours = pd.DataFrame({"dataset": "yacht", "method": "ensemble", "tilted_loss": [0.2, 0.22]})
    table = runs.compare(ours.assign(ald_nll=9.0), "deqr", "Table 2", {"ald_nll": "other data"})
    assert table.verdict.tolist() == ["reproduced", "not comparable: other data"]
    assert runs.side_by_side(table).iloc[0].tolist() == [
        "0.21 ± 0.01",
        "0.210 ± 0.028",
        2,
        "reproduced",
    ]
    assert runs.side_by_side(table, deviations=1).ours.iloc[0] == "0.210 ± 0.014"
    with pytest.raises(ValueError, match="finite"):
        runs.compare(ours.assign(ald_nll=[1, np.nan]), "deqr", "Table 2")


def test_paired_difference_is_scipys_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 7))
    gap, margin = runs.paired_difference(first, second)
    assert (gap - margin, gap + margin) == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval()
    )
