"""What was released keeps working: its model files, its names and its signatures."""

import importlib
import json
import runpy
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import uqlib

HERE = Path(__file__).parent
FIXTURES = runpy.run_path(str(HERE / "make_fixtures.py"))
FILES = sorted(HERE.glob("saved/*.uq"))
#: Their released defaults missed the quantiles' levels. They still apply where epochs are given.
CHOSEN_TOGETHER = ("regularization", "dropout", "learning_rate", "max_epochs", "patience")


def check(model, path):
    stem, version, _ = path.name.split(".")
    X, y = FIXTURES["problems"]()[FIXTURES["models"]()[stem.removesuffix("-calibrated")][0]]
    with np.load(HERE / f"saved/answers.{version}.npz") as kept:
        expected = {key.partition("/")[2]: kept[key] for key in kept if key.startswith(f"{stem}/")}
    found = FIXTURES["answers"](model, X[120:], y[120:])
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        floor = 1e-5 * np.abs(value).max()  # float32 sums, on another processor
        assert found[name].shape == value.shape, name
        np.testing.assert_allclose(found[name], value, 1e-4, floor, err_msg=name)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_model_gives_its_answers_and_does_after_saving_again(path, tmp_path):
    check(model := uqlib.load(path), path)
    model.save(tmp_path / "again")
    check(again := uqlib.load(tmp_path / "again"), path)
    assert again.get_params() == model.get_params()


def test_no_constructor_has_a_say_in_a_saved_model(monkeypatch):
    from uqlib.saving.format2 import PARTS

    for part in PARTS.values():
        if not hasattr(part, "from_state"):
            monkeypatch.setattr(part, "__init__", None)
    monkeypatch.setattr(uqlib.chain.Chain, "distributions", lambda *_: iter([None]))  # its trial
    models = [uqlib.load(path) for path in FILES]
    monkeypatch.undo()
    for model, path in zip(models[::2], FILES[::2]):
        check(model, path)


def test_every_released_name_is_there_and_takes_its_arguments():
    for place, old in json.loads((HERE / "names.json").read_text()).items():
        path, name = place.split(":")
        new = FIXTURES["signature"](reduce(getattr, name.split("."), importlib.import_module(path)))
        if old is not None:
            by_place = [own[0] for own in old if own[1] != "KEYWORD_ONLY"]
            assert [own[0] for own in new[: len(by_place)]] == by_place, place
            now = {name: (kind, default) for name, kind, default in new}
            for name, kind, default in old:  # a required argument may gain a default
                assert now.pop(name) in [
                    (kind, default),
                    *[(kind, "'auto'")] * (name in CHOSEN_TOGETHER),
                    *[(kind, own[2]) for own in new if not default],
                ], place
            assert all(default or "VAR" in kind for kind, default in now.values()), place
