"""A short name for a run's settings and for the user's code that it reaches."""

import ast
import dis
import functools
import hashlib
import importlib.metadata
import importlib.util
import inspect
import os
import re
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator

from uqlib.training.storage import to_json

#: A public class that was renamed counts by its old name, so that users' records keep their keys.
_FORMER_NAMES = {"PredictorBatch": "Team"}


def _instructions(code: CodeType) -> list[dis.Instruction]:
    """Those of a function, and then those of the functions and comprehensions inside it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            steps += _instructions(constant)
    return steps


def _global_uses(code: CodeType) -> Iterator[list[str]]:
    """Each use of a global name, with the attributes taken from it in a row."""
    path: list[str] = []
    for step in _instructions(code):
        if path and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(step.argval)
            continue
        if path:
            yield path
        path = [step.argval] if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") else []


def _number_locals(tree: ast.AST, code: CodeType) -> None:
    """Replace local variables' names by numbers. Arguments keep theirs, which callers use."""
    nodes = list(ast.walk(tree))
    kept = {path[0] for path in _global_uses(code)} | set(code.co_freevars)
    for node in nodes:
        if isinstance(node, ast.ClassDef):  # its variables are attributes
            return
        if isinstance(node, (ast.Global, ast.Nonlocal)):
            kept.update(node.names)
        if not isinstance(node, ast.keyword):  # a name bound as an argument, or by def or import
            kept.update(str(getattr(node, field, "")) for field in ("arg", "name", "asname"))
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id not in kept]
    stored = list(dict.fromkeys(node.id for node in names if isinstance(node.ctx, ast.Store)))
    for node in names:
        if node.id in stored:
            node.id = str(stored.index(node.id))


def _syntax(function: Any, local_names: bool) -> Any:
    """A function's code without its layout, comments or docstring."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda inside a longer expression
        return _bytecode(function.__code__)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    if not local_names:
        _number_locals(tree, function.__code__)
    return _as_lists(tree)


def _as_lists(node: Any) -> Any:
    """A syntax tree without its empty fields, because each version of Python adds some."""
    if isinstance(node, ast.AST):
        fields = {
            name: _as_lists(child)
            for name, child in ast.iter_fields(node)
            if child not in (None, [])
        }
        return [type(node).__name__, fields]
    return [_as_lists(item) for item in node] if isinstance(node, list) else repr(node)


def _bytecode(code: CodeType) -> list:
    constants = [
        _bytecode(constant) if isinstance(constant, CodeType) else repr(constant)
        for constant in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


@functools.cache
def _pip_put_it_there(package: str, file: str) -> bool:
    """For a library outside site-packages. An editable install's files are not where pip's are."""
    return any(
        f"{package}/__init__.py," in (distribution.read_text("RECORD") or "")
        and file.startswith(f"{distribution.locate_file(package)}{os.sep}")
        for distribution in importlib.metadata.distributions()
    )


def _is_installed(name: str, file: str) -> bool:
    """Whether a module is part of Python, of uqlib or of another library."""
    package = name.partition(".")[0]
    if name == "__main__":  # a notebook or a script, also when a profiler has taken that name
        return False
    if not file:  # built into Python
        return True
    if package == "uqlib" or "-packages" in file or file.startswith(os.path.dirname(os.__file__)):
        return True
    return _pip_put_it_there(package, os.path.join(file, ""))


def _is_library(value: Any) -> bool:
    """Whether an installed module defines this function or class."""
    name = getattr(value, "__module__", None) or ""
    file = getattr(inspect.getmodule(value), "__file__", None) or ""
    return _is_installed(name, file) and (bool(file) or name in sys.modules)


def _is_users_module(value: Any) -> bool:
    """Whether this is a module of the user's own, whose code may be edited."""
    if not isinstance(value, ModuleType):
        return False
    places = [vars(value).get("__file__"), *vars(value).get("__path__", ())]
    return not _is_installed(value.__name__, next(filter(None, places), ""))


def _imported(function: Any) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body."""
    steps = _instructions(function.__code__)
    for level, names, step in zip(steps, steps[1:], steps[2:]):  # an import is these three
        if step.opname != "IMPORT_NAME":
            continue
        relative_name = "." * level.argval + step.argval
        name = importlib.util.resolve_name(relative_name, function.__globals__.get("__package__"))
        package = name.partition(".")[0]
        if package != "__main__" and (spec := importlib.util.find_spec(package)):
            place = next(iter(spec.submodule_search_locations or ()), spec.origin) or ""
            if os.path.exists(place) and not _is_installed(package, place):
                __import__(name, fromlist=names.argval or ())
                yield sys.modules[name]


def _reached(function: Any) -> list:
    """The variables that a function uses: global, enclosed, and its arguments' defaults."""
    variables = {f"import {module.__name__}": module for module in _imported(function)}
    for name, *attributes in _global_uses(function.__code__):
        if name not in function.__globals__:
            continue
        value = function.__globals__[name]
        for attribute in attributes:  # of a user's module, only what is used counts
            if not (_is_users_module(value) and hasattr(value, attribute)):
                break
            name, value = f"{name}.{attribute}", getattr(value, attribute)
        variables[name] = value
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [
        dict(sorted(variables.items())),
        enclosed,
        function.__defaults__,
        function.__kwdefaults__,
    ]


def _hash_array(array: Any) -> list:
    """Rounded, so that a grid made by another machine's arithmetic is still the same grid."""
    table = pd.DataFrame(array.reshape(-1) if isinstance(array, np.ndarray) else array)
    text = table.to_csv(float_format="%.12g", lineterminator="\n")
    return [array.shape, hashlib.sha256(text.encode()).hexdigest()]


def _essentials(value: Any) -> Any:
    """What counts of a value that is no container and no user's function: a name, or its parts."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().numpy()
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if _is_users_module(value):  # handed on whole, so any of it may be used
        return {name: member for name, member in vars(value).items() if name[:2] != "__"}
    if inspect.ismodule(value):  # uqlib's count by the short names that users type
        return re.sub(r"^uqlib\.(tabular|experiments)\.", "uqlib.", value.__name__)
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    if inspect.isclass(value) and not _is_library(value):
        members = {
            name: member
            for name, member in vars(value).items()
            if inspect.isroutine(member) or name[0] != "_"
            if not re.fullmatch(r"set_\w+_request", name)  # scikit-learn adds these to a subclass
        }
        return [value.__bases__, members]
    if inspect.isroutine(value) or isinstance(value, (type, np.ufunc)):
        return _FORMER_NAMES.get(value.__name__, value.__name__)
    if isinstance(value, property):
        return value.fget
    if isinstance(value, BaseEstimator):
        return [type(value), value.get_params(deep=False)]
    if _is_library(type(value)):  # one of a library's own objects, such as scipy.stats.norm
        for name, member in vars(sys.modules[type(value).__module__]).items():
            if member is value:
                return name
    text = re.sub(r" at 0x\w+", "", repr(value))  # an address differs in every process
    return [type(value), getattr(value, "__dict__", None) or text]


def _describe(value: Any, local_names: bool, ancestors: tuple[int, ...] = ()) -> Any:
    """A value as JSON's lists, numbers and text. Any change here makes every record stale."""
    if value is None or isinstance(value, (int, float, str, range, np.generic)):
        return value
    if id(value) in ancestors:
        return "recursion"
    describe = functools.partial(
        _describe, local_names=local_names, ancestors=(*ancestors, id(value))
    )
    if isinstance(value, (list, tuple)):
        return list(map(describe, value))
    if isinstance(value, (set, frozenset)):
        return sorted(to_json(describe(item)) for item in value)
    if isinstance(value, dict):
        return list(map(describe, value.items()))
    if isinstance(value, (np.ndarray, pd.Series, pd.DataFrame)):
        return _hash_array(value)
    if inspect.isfunction(value) and not hasattr(value, "__wrapped__") and not _is_library(value):
        return [_syntax(value, local_names), describe(_reached(value))]
    return describe(_essentials(value))


def fingerprint(*values: Any, local_names: bool = False) -> str:
    """A hash of settings and functions, and of every variable and function that those use.

    Code from an installed library counts by its name alone: probes watch over that. The names of
    local variables count only with ``local_names``.
    """
    return hashlib.sha256(to_json(_describe(values, local_names)).encode()).hexdigest()[:12]
