"""Model files of format 3 give the answers of the models that were saved."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import uqlib

FIXTURES = runpy.run_path(str(Path(__file__).parent / "make_models_format_3.py"))
FOLDER, LOADING = FIXTURES["FOLDER"], FIXTURES["LOADING"]


@pytest.mark.parametrize("name", LOADING)
def test_a_saved_model_gives_its_answers_and_carries_on_from_its_state(name, tmp_path):
    uqlib.load(FOLDER / f"{name}.uq", **LOADING[name]).save(tmp_path / "again")
    with np.load(FOLDER / "answers.npz") as expected:
        for path in (FOLDER / f"{name}.uq", tmp_path / "again"):
            answers = FIXTURES["answers"](uqlib.load(path, **LOADING[name]), name)
            np.testing.assert_allclose(answers, expected[name], rtol=1e-4, atol=1e-3)
