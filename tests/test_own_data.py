"""The chapter "Your own data", with a reader's settings in place of its own."""

from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest

matplotlib.use("agg")
NOTEBOOK = Path(__file__).parents[1] / "notebooks/guide/your_own_data.ipynb"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run the chapter on a European CSV of shop sales, whose last ten targets are blank."""
    rng, n = np.random.default_rng(0), 300
    table = pd.DataFrame({"receipt": [f"{number:05d}" for number in range(n)]})
    table["day"] = pd.date_range("2024-01-01", periods=n)
    table["shop"], table["price"] = rng.choice([*"ABCDEFGHI", "=1+1"], n), rng.random(n).round(2)
    table["sold"] = (50 * table.price + rng.normal(size=n)).round(2).mask(table.index >= n - 10)
    table.sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", sep=";", decimal=",", index=False
    )
    monkeypatch.chdir(tmp_path)

    def run(**settings):
        names = {}
        for cell in nbformat.read(NOTEBOOK, 4).cells:
            is_exercise = "solution" in cell.metadata.get("tags", ())
            exec(cell.source if cell.cell_type == "code" and not is_exercise else "", names)
            if "\nTARGET =" in cell.source:
                names.update({"PATH": "a.csv", "TARGET": "sold"} | settings)
                names["MODEL"].set_params(n_steps=50, hidden_layer_sizes=(16,))
        matplotlib.pyplot.close("all")
        return table, names

    return run


@pytest.mark.filterwarnings("ignore:Column 'receipt'")
@pytest.mark.parametrize("split, by", [("time", "day"), ("group", "shop")])
def test_the_split_holds_and_the_file_keeps_its_rows(follow, split, by):
    table, names = follow(SPLIT=split, SPLIT_BY=by)
    fitting, test = names["fitting"][by], names["test"][by]
    assert fitting.max() < test.min() if split == "time" else not set(fitting) & set(test)

    saved = pd.read_csv("uqlib-output/predictions.csv", dtype={"receipt": str})
    saved = saved.sort_values("receipt", ignore_index=True)
    assert saved.receipt.tolist() == table.receipt.tolist()
    assert saved.shop.tolist() == table.shop.replace("=1+1", "'=1+1").tolist()
    assert saved.sold_is_predicted.tolist() == table.sold.isna().tolist()
    np.testing.assert_array_equal(saved.sold[:-10], table.sold[:-10])
    new = saved[-10:]
    assert np.abs(new.sold - 50 * new.price).mean() < 2
    assert new.sold.between(new.sold_lower, new.sold_upper).all()
    assert (50 * new.price).between(new.sold_lower, new.sold_upper).sum() >= 9
    assert 2 < (new.sold_upper - new.sold_lower).mean() < 12  # the noise alone needs 3.3


def test_a_wrong_column_name_lists_the_right_ones(follow):
    with pytest.raises(ValueError, match="no column 'sales'.*'sold'"):
        follow(TARGET="sales")
