"""A short name for a run's settings and for the user's code that it reaches."""

import ast
import dis
import functools
import hashlib
import inspect
import os
import re
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator

from ..storage import to_json


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _source(function: Any) -> Any:
    """A function's code without its layout, comments or docstring."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda inside a longer expression
        return _bytecode(function.__code__)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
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


def _is_library(value: Any) -> bool:
    name = getattr(value, "__module__", None) or ""
    file = getattr(inspect.getmodule(value), "__file__", None) or ""
    standard = file.startswith(os.path.dirname(os.__file__)) or (not file and name != "__main__")
    return name.startswith("uqlib.") or "-packages" in file or (standard and name in sys.modules)


def _reached(function: Any) -> list:
    """The variables that a function uses: global, enclosed, and its arguments' defaults."""
    names = sorted(set(_global_names(function.__code__)) & set(function.__globals__))
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    own = {name: function.__globals__[name] for name in names}
    return [own, enclosed, function.__defaults__, function.__kwdefaults__]


def _describe(value: Any, seen: tuple[int, ...] = ()) -> Any:
    if value is None or isinstance(value, (bool, int, float, str, range, np.generic)):
        return value
    if id(value) in seen:
        return "recursion"
    inner = functools.partial(_describe, seen=(*seen, id(value)))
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
    if inspect.ismodule(value):
        return value.__name__
    if inspect.ismethod(value):
        return inner([value.__self__, value.__func__])
    if hasattr(value, "__wrapped__"):
        return inner(value.__wrapped__)
    if inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, np.ufunc):
        if isinstance(value, np.ufunc) or _is_library(value):
            return value.__name__
        if inspect.isclass(value):
            own = {k: v for k, v in vars(value).items() if inspect.isroutine(v) or k[0] != "_"}
            return inner([value.__bases__, own])
        return [_source(value), inner(_reached(value))]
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


def fingerprint(*values: Any) -> str:
    """A hash of settings and functions, and of every variable and function that those use.

    Code from an installed library counts by its name alone: probes watch over that.
    """
    return hashlib.sha256(to_json(_describe(values)).encode()).hexdigest()[:12]
