"""Execute the book's notebooks in the paper profile, and stamp them with the code that ran.

python tools/notebooks.py                  # every notebook
python tools/notebooks.py deqr/table2      # one, or several
python tools/notebooks.py --fresh --jobs 2 # ignore the records; two jobs at a time
"""

import argparse
import hashlib
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"


def every_notebook() -> list[Path]:
    return sorted(FOLDER.glob("*/*.ipynb"))


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def code_hash(notebook: NotebookNode) -> str:
    """Of every cell but the first, which only installs uqlib and so changes no result."""
    code = "\0".join(cell.source for cell in code_cells(notebook)[1:])
    return hashlib.sha256(code.encode()).hexdigest()[:16]


def problems(notebook: NotebookNode) -> list[str]:
    """Why the notebook's outputs cannot be trusted to be those of its code."""
    counts = [cell.execution_count for cell in code_cells(notebook)]
    found = []
    if notebook.metadata.get("uqlib", {}).get("code") != code_hash(notebook):
        found.append("its code has changed since it ran")
    if counts != list(range(1, len(counts) + 1)):
        found.append("it did not run from top to bottom")
    return found


def execute(path: Path) -> None:
    """Rewrite one notebook with its outputs. If a cell fails, the file is left as it was."""
    notebook = nbformat.read(path, 4)
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(notebook, timeout=None, record_timing=False, resources=resources).execute()
    for cell in code_cells(notebook):
        # Progress bars and warnings describe the machine, not the result.
        for output in cell.outputs:
            if output.get("name") == "stderr" and "Warning" in output.text:
                print(output.text, file=sys.stderr)
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        if "photo" in cell.metadata.get("tags", ()):  # the data's photos are not ours to publish
            cell.outputs = []
    notebook.metadata.pop("widgets", None)
    notebook.metadata["uqlib"] = {"code": code_hash(notebook), "profile": "paper"}
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="such as deqr/table2; by default, all")
    parser.add_argument("--fresh", action="store_true", help="ignore the records and train again")
    parser.add_argument("--jobs", default="1", help="how many jobs of a grid run at once")
    arguments = parser.parse_args()
    known = {path.relative_to(FOLDER).with_suffix("").as_posix(): path for path in every_notebook()}
    names = [name.removeprefix("notebooks/").removesuffix(".ipynb") for name in arguments.names]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no notebook {unknown}; choose from {list(known)}")
    os.environ.update(UQLIB_PROFILE="paper", UQLIB_RECORDS=str(FOLDER / "results"))
    os.environ.update(UQLIB_FRESH=str(int(arguments.fresh)), UQLIB_JOBS=arguments.jobs)
    for name in names or known:
        print(name, flush=True)
        execute(known[name])


if __name__ == "__main__":
    main()
