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


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _paths(code: CodeType) -> Iterator[list[str]]:
    """Each use of a global name, with the attributes taken from it in a row."""
    for own in _codes(code):
        path: list[str] = []
        for step in dis.get_instructions(own):
            if path and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                path.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                yield from [path] if path else []
                path = [step.argval] if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") else []


def _number_locals(tree: ast.AST, code: CodeType) -> None:
    """Replace local variables' names by numbers. Arguments keep theirs, which callers use."""
    nodes = list(ast.walk(tree))
    kept = {path[0] for path in _paths(code)} | set(code.co_freevars)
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
        node.id = str(stored.index(node.id)) if node.id in stored else node.id


def _source(function: Any, local_names: bool) -> Any:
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
    return _tree(tree)


def _tree(node: Any) -> Any:
    # Empty fields are left out, because each version of Python adds some.
    if isinstance(node, ast.AST):
        fields = {k: _tree(v) for k, v in ast.iter_fields(node) if v is not None and v != []}
        return [type(node).__name__, fields]
    return [_tree(item) for item in node] if isinstance(node, list) else repr(node)


def _bytecode(code: CodeType) -> list:
    constants = [_bytecode(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]


@functools.cache
def _pip_put_it_there(package: str, file: str) -> bool:
    """For a library outside site-packages. An editable install's files are not where pip's are."""
    return any(
        f"{package}/__init__.py," in (own.read_text("RECORD") or "")
        and file.startswith(f"{own.locate_file(package)}{os.sep}")
        for own in importlib.metadata.distributions()
    )


def _is_installed(name: str, file: str) -> bool:
    standard = file.startswith(os.path.dirname(os.__file__)) or (not file and name != "__main__")
    if (package := name.partition(".")[0]) == "uqlib" or "-packages" in file or standard:
        return True
    return bool(file) and _pip_put_it_there(package, os.path.join(file, ""))


def _is_library(value: Any) -> bool:
    name = getattr(value, "__module__", None) or ""
    file = getattr(inspect.getmodule(value), "__file__", None) or ""
    return _is_installed(name, file) and (bool(file) or name in sys.modules)


def _is_users(value: Any) -> bool:
    """Whether this is a module of the user's own, whose code may be edited."""
    if not isinstance(value, ModuleType):
        return False
    places = [vars(value).get("__file__"), *vars(value).get("__path__", ())]
    return not _is_installed(value.__name__, next(filter(None, places), ""))


def _imported(function: Any) -> Iterator[ModuleType]:
    """The user's modules that a function imports in its body."""
    for code in _codes(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:]):
            if step.opname == "IMPORT_NAME":
                name = "." * level.argval + step.argval
                name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                top = name.partition(".")[0]
                spec = None if top == "__main__" else importlib.util.find_spec(top)
                places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
                place = next(filter(None, places), "")
                if os.path.exists(place) and not _is_installed(top, place):
                    __import__(name, fromlist=names.argval or ())
                    yield sys.modules[name]


def _reached(function: Any) -> list:
    """The variables that a function uses: global, enclosed, and its arguments' defaults."""
    own = {f"import {module.__name__}": module for module in _imported(function)}
    for name, *attributes in _paths(function.__code__):
        if name in function.__globals__:
            value = function.__globals__[name]
            while attributes and _is_users(value) and hasattr(value, attributes[0]):
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0))
            own[name] = value
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [dict(sorted(own.items())), enclosed, function.__defaults__, function.__kwdefaults__]


def _describe(value: Any, local_names: bool, seen: tuple[int, ...] = ()) -> Any:
    if value is None or isinstance(value, (bool, int, float, str, range, np.generic)):
        return value
    if id(value) in seen:
        return "recursion"
    inner = functools.partial(_describe, local_names=local_names, seen=(*seen, id(value)))
    if isinstance(value, (list, tuple)):
        return [inner(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted(to_json(inner(item)) for item in value)
    if isinstance(value, dict):
        return [[inner(key), inner(item)] for key, item in value.items()]
    if isinstance(value, torch.Tensor):
        return inner(value.detach().cpu().numpy())
    if isinstance(value, (np.ndarray, pd.Series, pd.DataFrame)):
        # Rounded, so that a grid made by another machine's arithmetic is still the same grid.
        table = pd.DataFrame(value.reshape(-1) if isinstance(value, np.ndarray) else value)
        text = table.to_csv(float_format="%.12g", lineterminator="\n")
        return [value.shape, hashlib.sha256(text.encode()).hexdigest()]
    if isinstance(value, functools.partial):
        return inner([value.func, value.args, value.keywords])
    if _is_users(value):  # handed on whole, so any part of it may be used
        return inner({name: own for name, own in vars(value).items() if name[:2] != "__"})
    if inspect.ismodule(value):  # uqlib's count by the short names that users type
        return re.sub(r"^uqlib\.(tabular|experiments)\.", "uqlib.", value.__name__)
    if inspect.ismethod(value):
        return inner([value.__self__, value.__func__])
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, np.ufunc):
        if isinstance(value, np.ufunc) or inspect.isbuiltin(value) or _is_library(value):
            return value.__name__
        if inspect.isclass(value):
            own = {k: v for k, v in vars(value).items() if inspect.isroutine(v) or k[0] != "_"}
            return inner([value.__bases__, own])
        return [_source(value, local_names), inner(_reached(value))]
    if isinstance(value, property):
        return inner(value.fget)
    if isinstance(value, BaseEstimator):
        return inner([type(value), value.get_params(deep=False)])
    if _is_library(type(value)):  # one of a library's own objects, such as scipy.stats.norm
        for name, own in vars(sys.modules[type(value).__module__]).items():
            if own is value:
                return name
    text = re.sub(r" at 0x\w+", "", repr(value))  # an address differs in every process
    return inner([type(value), getattr(value, "__dict__", None) or text])


def fingerprint(*values: Any, local_names: bool = False) -> str:
    """A hash of settings and functions, and of every variable and function that those use.

    Code from an installed library counts by its name alone: probes watch over that. The names of
    local variables count only with ``local_names``.
    """
    return hashlib.sha256(to_json(_describe(values, local_names)).encode()).hexdigest()[:12]
