"""A Sphinx extension: the project's archive beside each notebook, and a quick build."""

import os
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ARCHIVE = "uqlib-project.zip"
#: What goes in, by pattern, so that no data, build or stray file of the builder's is published.
CONTENTS = """
    README.md LICENSE CITATION.cff Makefile pyproject.toml constraints.txt environment.yml
    _config.yml _toc.yml .gitignore uqlib/**/*.py uqlib/py.typed uqlib/experiments/runs/*.csv
    notebooks/*.py notebooks/*/*.py notebooks/*/*.ipynb notebooks/results/*/*.json
    notebooks/ruff.toml book/*.md book/*.bib book/*.yml book/static/* tools/*.py checks/*.py
    checks/*.js tests/*/*.json tests/**/*.py tests/**/saved*/**/*.* tests/**/examples/*/*.txt
    benchmarks/*.py benchmarks/*.txt benchmarks/*.csv notebooks/*/*.csv benchmarks/results/**/*.*
""".split()  # noqa: SIM905
#: Extensions that keep nothing from one page to the next as they are read, and do not say so.
STATELESS = {"sphinx-mathjax-offline", "sphinx_jupyterbook_latex", "sphinx_multitoc_numbering"}


def write_archive(path: Path, root: Path = ROOT) -> None:
    """The whole project, in the one folder that the notebooks' setup cell looks for."""
    files = sorted({file for pattern in CONTENTS for file in root.glob(pattern) if file.is_file()})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, Path("uqlib-project") / file.relative_to(root))


def offer_archive(app, page, template, context, doctree):
    for group in context.get("header_buttons", ()) if page.startswith("notebooks/") else ():
        if group.get("label") == "download-buttons":
            button = {"type": "link", "url": context["pathto"](ARCHIVE, 1), "text": "project .zip"}
            button |= {"icon": "fas fa-file-zipper", "label": "download-project-button"}
            button |= {"tooltip": "The library and the records, which the notebook needs"}
            group["buttons"].insert(1, button)


def share_pages(app, env, names):
    """Read and run the pages in two processes, where forking is safe."""
    for name in app.extensions.keys() & STATELESS:
        app.extensions[name].parallel_read_safe = True
    extensions = app.extensions.values()
    if sys.platform == "linux" and all(extension.parallel_read_safe for extension in extensions):
        app.parallel = 2
        # Each process takes a run of this list, and the chapters that execute are neighbours.
        names[:] = [name for start in range(4) for name in names[start::4]]


def setup(app):
    # For the chapters' kernels. Their networks are small, and on a busy machine threads that
    # wait for one another are many times slower than one.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    app.connect("env-before-read-docs", share_pages)
    app.connect("html-page-context", offer_archive, priority=900)
    app.connect("build-finished", lambda app, error: write_archive(Path(app.outdir) / ARCHIVE))
    return {"parallel_read_safe": True}
