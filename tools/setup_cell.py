# Outside the project, as in Colab, this cell fetches it and installs uqlib. Run it as it is.
import importlib.util
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

SOURCE = ""  # the project's git address, once it has one
CHAPTER = ""  # the folder to work from, if this chapter needs its records or shared code
EXTRAS = "notebooks"


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"`{' '.join(command)}` failed:\n{done.stderr[-2000:]}")


def fetch_project(project):
    """Clone the address, or else unpack the archive that the book offers beside each notebook."""
    if not SOURCE and not any(Path().glob("uqlib-project*.zip")) and "google.colab" in sys.modules:
        print("Choose uqlib-project.zip. It is in the download menu of this chapter's page.")
        importlib.import_module("google.colab.files").upload()
    archives = sorted(Path().glob("uqlib-project*.zip"), key=os.path.getmtime)
    with tempfile.TemporaryDirectory(dir=".") as partial:  # a failure leaves nothing behind
        if SOURCE:
            call("git", "clone", "--depth=1", SOURCE, f"{partial}/{project.name}")
        elif archives and zipfile.is_zipfile(archives[-1]):
            with zipfile.ZipFile(archives[-1]) as archive:
                archive.extractall(partial)
        else:
            raise RuntimeError(
                "uqlib-project.zip is missing or incomplete. Take it from the download menu of "
                f"this chapter's page, put it in {Path.cwd()}, and run this cell again."
            )
        Path(partial, project.name).rename(project)


installed = getattr(importlib.util.find_spec("uqlib"), "origin", None)
if Path("../../tools/setup_cell.py").is_file():
    project = Path("../..").resolve()
elif not (project := Path("uqlib-project").resolve()).is_dir() and (CHAPTER or not installed):
    fetch_project(project)
if not installed:
    call(sys.executable, "-m", "pip", "install", f"{project}[{EXTRAS}]")
if CHAPTER:
    os.chdir(project / "notebooks" / CHAPTER)
    sys.path.insert(0, os.getcwd())
importlib.invalidate_caches()
