"""Give the project its public address: python tools/address.py https://github.com/OWNER/NAME

It goes into the launch buttons, every notebook's setup cell and links, and CITATION.cff.
"""

import argparse
import re
import runpy
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
dress = runpy.run_path(str(ROOT / "tools" / "notebooks.py"))["dress"]


def set_line(path: Path, key: str, value: str) -> None:
    text = path.read_text(encoding="utf-8")
    line = f'{key}: "{value}"'
    text, count = re.subn(rf"(?m)^{key}:.*$", line, text)
    path.write_text(text if count else f"{text}{line}\n", encoding="utf-8")


def set_address(address: str, root: Path = ROOT) -> None:
    address = address.rstrip("/").removesuffix(".git")
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        raise ValueError(
            f"Give the address as https://github.com/OWNER/NAME, not {address!r}: "
            "Colab opens notebooks only from GitHub."
        )
    set_line(root / "_config.yml", "  url", address)
    set_line(root / "_config.yml", "  colab_url", "https://colab.research.google.com")
    set_line(root / "CITATION.cff", "repository-code", address)
    for path in root.glob("notebooks/*/*.ipynb"):
        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:
            cell.source = re.sub(r'(?m)^SOURCE = ".*?"', f'SOURCE = "{address}"', cell.source)
        dress(notebook, path)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address")
    try:
        set_address(parser.parse_args().address)
    except ValueError as error:
        parser.error(str(error))
