"""The core loads alone, and the short and released paths lead to the very same modules."""

import importlib
import subprocess
import sys

import pytest

import uqlib
from uqlib import _compat


def test_the_core_loads_neither_subpackage_nor_their_libraries():
    program = "import sys, uqlib, uqlib.losses, uqlib.rba; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    others = {"pandas", "sklearn", "pyarrow", "matplotlib", "uqlib.tabular", "uqlib.experiments"}
    assert "uqlib.training" in loaded and not others & set(loaded)


@pytest.mark.parametrize("path", _compat._MODULES)
def test_a_path_leads_to_the_module_and_not_to_a_copy(path):
    assert importlib.import_module(path) is importlib.import_module(_compat._MODULES[path])


def test_every_name_in_the_table_is_there():
    for path, names in _compat._NAMES.items():
        for name, (module, new_name) in names.items():
            moved = getattr(importlib.import_module(module), new_name)
            assert getattr(importlib.import_module(path), name) is moved


def test_an_unknown_name_is_an_ordinary_error():
    assert not hasattr(uqlib, "Regresor")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("uqlib.learners.boosting")
