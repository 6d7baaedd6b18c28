"""Copy a figure of the chapter on quantiles to the README and the front page."""

import base64
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
FIGURE = "deqr-quantiles-bands"

if __name__ == "__main__":
    cells = nbformat.read(ROOT / "notebooks/deqr/quantiles.ipynb", 4).cells
    outputs = (output for cell in cells for output in cell.get("outputs", ()) if "data" in output)
    (cover,) = (
        output for output in outputs if output.metadata.get("figure", {}).get("name") == FIGURE
    )
    (ROOT / "book/static/bands.png").write_bytes(base64.b64decode(cover.data["image/png"]))
