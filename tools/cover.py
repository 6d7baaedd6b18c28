"""Copy the first figure of the chapter on skewed noise to the README and the front page."""

import base64
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    cells = nbformat.read(ROOT / "notebooks/deqr/uncertainty.ipynb", 4).cells
    data = (output.get("data", {}) for cell in cells for output in cell.get("outputs", ()))
    image = next(own["image/png"] for own in data if "image/png" in own)
    (ROOT / "book/static/bands.png").write_bytes(base64.b64decode(image))
