"""How ``names-0cbbc89.json`` was made: by running this with commit 0cbbc89 on the path.

It holds the names in an ``__all__``, in the reference, or in a page's code. It is never remade.
"""

import ast
import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import runpy
from pathlib import Path

import uqlib

HERE = Path(__file__).parent
ROOT = Path(uqlib.__file__).parents[1]
signature = runpy.run_path(str(HERE / "make_fixtures.py"))["signature"]
#: Stands in for a signature, for what is set on an instance and need not be on its class.
FIELD = "field"


def exported_names():
    paths = [module.name for module in pkgutil.walk_packages(uqlib.__path__, "uqlib.")]
    for path in ["uqlib", *paths]:
        if "__main__" not in path:
            for name in getattr(importlib.import_module(path), "__all__", ()):
                yield f"{path}:{name}"


def reference_names():
    pages = runpy.run_path(str(ROOT / "tools" / "docstrings.py"))["pages"]()
    for title, entries in pages.items():
        path = title if title.startswith("uqlib") else "uqlib"
        for entry in entries:
            if entry.kind != "module":
                yield f"{path}:{entry.name}"
                yield from (f"{path}:{entry.name}.{member.name}" for member in entry.members)


def page_sources():
    """The code of each page, notebook, and module that notebooks share."""
    for page in [ROOT / "README.md", *ROOT.glob("book/*.md")]:
        yield "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
    for notebook in ROOT.glob("notebooks/*/*.ipynb"):
        cells = json.loads(notebook.read_text())["cells"]
        yield "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    for module in ROOT.glob("notebooks/*/*.py"):
        yield module.read_text()


def dotted_names(source):
    """What the code imports from the library, and the attributes that it reads from those."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {"uqlib": "uqlib"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("uqlib"):
            for alias in node.names:
                imported[alias.asname or alias.name] = f"{node.module}.{alias.name}"
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported and re.fullmatch(r"[\w.]+", rest):
                yield f"{imported[first]}.{rest}"


def place_of(dotted):
    """``module:name``, or None for a name that is not the library's, such as a dict's method."""
    *owners, name = dotted.split(".")
    if not owners or name.startswith("_"):
        return None
    try:
        owner = pkgutil.resolve_name(".".join(owners))
    except AttributeError:
        return None
    if not hasattr(owner, name):  # a variable that hides an imported name
        return None
    if inspect.ismodule(owner) and owner.__name__.startswith("uqlib"):
        return f"{'.'.join(owners)}:{name}"
    if inspect.isclass(owner):
        return f"{'.'.join(owners[:-1])}:{owners[-1]}.{name}"
    return None


def fields_of(value):
    if inspect.isclass(value) and dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
    return getattr(value, "_fields", ())


def public_names():
    used = {place_of(dotted) for source in page_sources() for dotted in dotted_names(source)}
    documented = set(reference_names())
    names = {}
    for place in {*exported_names(), *documented, *used} - {None}:
        value = pkgutil.resolve_name(place)
        names[place] = signature(value)
        if place in documented:
            names |= {f"{place}.{field}": FIELD for field in fields_of(value)}
    return dict(sorted(names.items()))


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in public_names().items()]
    (HERE / "names-0cbbc89.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
