"""A Sphinx extension: writes book/api/, a page for each estimator and module, before each build."""

import itertools
import re
import runpy
import textwrap
import warnings
from pathlib import Path

DOCSTRINGS = runpy.run_path(str(Path(__file__).with_name("docstrings.py")))
FOLDER = "book/api"


def indented(*blocks):
    return textwrap.indent("\n\n".join(filter(None, blocks)), "   ")


def term(name, default):
    return f"**{name}** = ``{default}``" if default else f"**{name}**"


def arguments(rows):
    """A definition list, in which neighbours with one description share it."""
    items = []
    for text, neighbours in itertools.groupby(rows, key=lambda row: row[2]):
        terms = ", ".join(term(name, default) for name, default, _ in neighbours)
        items.append(f"{terms}\n   {text.removesuffix('.')}.")
    return ".. container:: arguments\n\n" + indented("\n".join(items)) if items else ""


def example(entry):
    return entry.example and f".. code-block:: pycon\n\n{indented(entry.example)}"


def directive(entry, owner=""):
    body = [entry.text, arguments(entry.arguments), example(entry), *map(directive, entry.members)]
    return f".. py:{entry.kind}:: {owner}{entry.name}{entry.signature}\n\n{indented(*body)}"


def rst(*blocks):
    return "````{eval-rst}\n" + "\n\n".join(filter(None, blocks)) + "\n````"


def estimator_page(entry):
    here = ".. py:currentmodule:: uqlib"
    name = entry.name
    attributes = [(key, "", text) for key, text in entry.attributes.items() if text]
    blocks = [rst(here, f".. py:class:: {name}\n\n{indented(entry.text)}")]
    blocks += ["## Example", rst(example(entry))]
    blocks += ["## Arguments", rst(arguments(entry.arguments))]
    blocks += ["## After fitting", rst(arguments(attributes))] if attributes else []
    methods = [directive(member, f"{name}.") for member in entry.members]
    return [*blocks, "## Methods", rst(here, *methods)]


def module_page(top, *entries):
    start = [f".. py:module:: {top.name}", top.text, example(top)]
    return [rst(*start, *map(directive, entries))]


def write_pages(app, config):
    """This runs before the table of contents is read, which takes the folder whole."""
    app.reference = DOCSTRINGS["pages"]()
    folder = Path(app.srcdir, FOLDER)
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.md"):
        old.unlink()
    for title, entries in app.reference.items():
        body = module_page(*entries) if entries[0].kind == "module" else estimator_page(*entries)
        (folder / f"{title}.md").write_text("\n\n".join([f"# {title}", *body]) + "\n", "utf-8")


def summary(text):
    """A docstring's first paragraph, as one line of Markdown."""
    return " ".join(re.sub(r":\w+:`~?(.*?)`", r"`\1`", text.split("\n\n")[0]).split())


def list_pages(app, docname, page_text):
    """Fill in the two tables of book/api.md."""
    for kind in ("class", "module") if docname == FOLDER else ():
        rows = [
            f"| [{title}](api/{title}.md) | {summary(top.text)} |"
            for title, (top, *_) in app.reference.items()
            if top.kind == kind
        ]
        table = "\n".join(["| name | what it is |", "| --- | --- |", *rows])
        page_text[0] = page_text[0].replace(f"<!-- each {kind} -->", table)


def setup(app):
    # The table of contents' extension inspects every live object, which makes one of torch's warn.
    warnings.filterwarnings("ignore", ".*torch.distributed.reduce_op", FutureWarning)
    app.connect("config-inited", write_pages, priority=100)
    app.connect("source-read", list_pages)
    return {"parallel_read_safe": True}
