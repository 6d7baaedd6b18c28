"""The committed project, installed as its users install it: ``make release-check``."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]


def run(folder, *command):
    """Run a command with its own environment's programs first, and nothing of this one's."""
    own = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    own["PATH"] = f"{Path(command[0]).parent}{os.pathsep}{own['PATH']}"
    done = subprocess.run(command, cwd=folder, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


@pytest.fixture
def like_colab(tmp_path):
    """An empty folder, and a Python that has torch and a notebook kernel but no uqlib."""
    (folder := tmp_path / "empty").mkdir()
    run(folder, sys.executable, "-m", "venv", tmp_path / "venv")
    python, index = tmp_path / "venv/bin/python", os.environ.get("TORCH_INDEX")
    pip = (python, "-m", "pip", "install", "-c", ROOT / "constraints.txt")
    run(folder, *pip, "torch", *(("--index-url", index) if index else ()))
    run(folder, *pip, "nbclient", "ipykernel")
    return folder, python


def run_readme(folder, python):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert run(folder, python, "-c", example)
    assert "site-packages" in run(folder, python, "-c", "import uqlib; print(uqlib.__file__)")


def run_chapter(folder, python, name, source=""):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    for cell in notebook.cells:
        cell.source = re.sub(r"(?m)^SOURCE = .*$", f'SOURCE = "{source}"', cell.source)
    nbformat.write(notebook, folder / "chapter.ipynb")
    run(folder, python.with_name("jupyter"), "execute", "chapter.ipynb")


def test_the_wheel(clone, like_colab):
    folder, python = like_colab
    run(folder, python, "-m", "pip", "wheel", "--no-deps", "-w", clone / "dist", clone)
    (wheel,) = (clone / "dist").glob("*.whl")
    run(folder, python, "-m", "pip", "install", wheel)
    run_readme(folder, python)
    installed = run(folder, python, "-m", "pip", "freeze").lower()
    assert "seaborn" not in installed and "sphinx" not in installed
    run(folder, python, "-m", "pip", "install", f"{wheel}[notebooks]")
    run_chapter(folder, python, "guide/getting_started")


def test_a_lone_notebook_installs_from_git_and_keeps_its_torch(clone, like_colab):
    folder, python = like_colab
    before = run(folder, python, "-m", "pip", "show", "torch").splitlines()[:2]
    run_chapter(folder, python, "deqr/uncertainty", source=f"git+{clone.as_uri()}")
    assert run(folder, python, "-m", "pip", "show", "torch").splitlines()[:2] == before
    run_readme(folder, python)


def test_the_conda_environment_passes_the_tests(clone, tmp_path):
    if not (micromamba := shutil.which("micromamba")):
        pytest.skip("needs micromamba")
    run(clone, micromamba, "create", "-y", "-p", tmp_path / "conda", "-f", "environment.yml")
    assert " passed" in run(clone, tmp_path / "conda/bin/python", "-m", "pytest", "-n", "2")


def test_the_workflow():
    if not (actionlint := shutil.which("actionlint")):
        pytest.skip("needs actionlint, which is on conda-forge")
    assert run(ROOT, actionlint) == ""
