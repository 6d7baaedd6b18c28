"""The documented examples of each released commit still run."""

import doctest
import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

EXAMPLES = Path(__file__).parent / "examples"
#: For each chapter of the guide, a late result that the library computed.
GUIDE_RESULTS = {
    "getting_started": "evidential.predict_interval(X_test)",
    "pytorch": "mixture.interval(0.9)",
    "which_method": "pd.DataFrame(held)",
    "your_own_data": "filled.loc[blank, ['cost', 'cost_lower', 'cost_upper']]",
}
#: The guide's fits are cut short. The pages' examples run as they were printed.
SHORTER = {
    "n_steps=400": "n_steps=3, n_folds=2, hidden_layer_sizes=(4,), evidence='learned'",
    "IntervalRegressor(random_state=0)": "IntervalRegressor(n_steps=3, n_folds=2, random_state=0)",
    "Regressor(random_state=0)": "Regressor(n_steps=3, random_state=0)",
    "range(1000)": "range(10)",
    "max_epochs=25": "max_epochs=1",
}


def distinct(named_texts):
    """A test's parameter for each text, so that one which two commits share runs once."""
    names = {text: name for name, text in named_texts}
    return [pytest.param(text, id=name) for text, name in names.items()]


def page_examples():
    for path in sorted(EXAMPLES.glob("*/page-*.txt")):
        yield f"{path.parent.name}-{path.stem}", path.read_text(encoding="utf-8")


def docstring_examples():
    for path in sorted(EXAMPLES.glob("*/docstrings.txt")):
        for section in re.split(r"(?m)^# ", path.read_text(encoding="utf-8"))[1:]:
            name, _, text = section.partition("\n")
            yield f"{path.parent.name}-{name}", text.strip()


@pytest.fixture(autouse=True)
def leaves_no_trace(tmp_path, monkeypatch):
    """Examples write files, seed PyTorch, set a style and open figures."""
    monkeypatch.chdir(tmp_path)
    with torch.random.fork_rng(devices=[]), matplotlib.rc_context():
        yield
    plt.close("all")


def run(program):
    """From a file, since a recorded run reads its function's source."""
    Path("example.py").write_text(program, encoding="utf-8")
    return runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize("text", distinct(docstring_examples()))
def test_a_docstrings_example_prints_what_it_did(text):
    example = doctest.DocTestParser().get_doctest(text, {}, "example", None, 0)
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("program", distinct(page_examples()))
def test_a_pages_example_prints_numbers(program, capsys):
    run(program)
    printed = capsys.readouterr().out
    assert re.search(r"\d", printed)
    assert not re.search(r"(?i)\b(nan|inf)\b", printed)


@pytest.mark.parametrize("chapter", GUIDE_RESULTS)
def test_the_first_guide_runs_to_its_results(chapter):
    program = (EXAMPLES / "25d92ba" / f"guide-{chapter}.txt").read_text(encoding="utf-8")
    for printed, shorter in SHORTER.items():
        program = program.replace(printed, shorter)
    result = run(f"{program}\nresult = {GUIDE_RESULTS[chapter]}\n")["result"]
    assert np.size(result) and np.isfinite(np.asarray(result, float)).all()
