# Outside the project, as in Colab, this cell fetches it and installs uqlib.
# Run it as it is.
import importlib.util
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

SOURCE = ""  # its git address
CHAPTER = ""  # the folder to work from, for records or shared code
EXTRAS = "notebooks"


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        why = done.stderr[-2000:]
        raise RuntimeError(f"`{' '.join(command)}` failed:\n{why}")


def archives():
    return sorted(Path().glob("uqlib-project*.zip"), key=os.path.getmtime)


def fetch_project(project):
    """Clone the address, or else unpack the archive that the book offers."""
    where = "the 'Run in Colab' box at the top of this chapter's page"
    if not SOURCE and not archives() and "google.colab" in sys.modules:
        print(f"Choose uqlib-project.zip. It is in {where}.")
        importlib.import_module("google.colab.files").upload()
    # A failure leaves nothing behind.
    with tempfile.TemporaryDirectory(dir=".") as partial:
        fetched = Path(partial, project.name)
        if SOURCE:
            call("git", "clone", "--depth=1", SOURCE, str(fetched))
        elif archives() and zipfile.is_zipfile(archives()[-1]):
            with zipfile.ZipFile(archives()[-1]) as archive:
                archive.extractall(partial)
        else:
            raise RuntimeError(
                "uqlib-project.zip is missing or incomplete. Take it from "
                f"{where}, put it in {Path.cwd()}, and run this cell again."
            )
        fetched.rename(project)


installed = getattr(importlib.util.find_spec("uqlib"), "origin", None)
project = Path("uqlib-project").resolve()
if Path("../../tools/setup_cell.py").is_file():
    project = Path("../..").resolve()
elif not project.is_dir() and (CHAPTER or not installed):
    fetch_project(project)
if not installed:
    call(sys.executable, "-m", "pip", "install", f"{project}[{EXTRAS}]")
if CHAPTER:
    os.chdir(project / "notebooks" / CHAPTER)
    sys.path.insert(0, os.getcwd())
importlib.invalidate_caches()
