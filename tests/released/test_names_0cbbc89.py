"""The public names of commit 0cbbc89 are there, and take the arguments that they took."""

import dataclasses
import inspect
import json
import pkgutil
import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
NAMES = json.loads((HERE / "names-0cbbc89.json").read_text())
MODULES = sorted({place.partition(":")[0] for place in NAMES})
signature = runpy.run_path(str(HERE / "make_fixtures.py"))["signature"]


def has_field(cls, name):
    """Whether the class declares it: as an attribute, a field or its constructor's argument."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    declared = {*dir(cls), *(field.name for field in fields), *inspect.signature(cls).parameters}
    return name in declared


def check_arguments(place, released, current):
    positional = [name for name, kind, _ in released if kind != "KEYWORD_ONLY"]
    assert [name for name, _, _ in current[: len(positional)]] == positional, place
    unmatched = {name: (kind, default) for name, kind, default in current}
    for name, released_kind, released_default in released:
        assert name in unmatched, f"{place} lost {name}"
        kind, default = unmatched.pop(name)
        assert kind == released_kind, f"{place}: {name}"
        if released_default is not None:  # a required argument may gain a default
            assert default == released_default, f"{place}: {name}"
    for name, (kind, default) in unmatched.items():
        assert default is not None or "VAR" in kind, f"{place} now requires {name}"


@pytest.mark.parametrize("module", MODULES)
def test_every_released_name_is_there_and_takes_its_arguments(module):
    for place, released in NAMES.items():
        if not place.startswith(f"{module}:"):
            continue
        if released == "field":
            owner, _, field = place.rpartition(".")
            assert has_field(pkgutil.resolve_name(owner), field), place
            continue
        current = signature(pkgutil.resolve_name(place))
        if released is not None:
            assert current is not None, place
            check_arguments(place, released, current)
