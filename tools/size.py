"""Print the library's size in Python's name, operator and number tokens."""

import tokenize
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "uqlib"
COUNTED = (tokenize.NAME, tokenize.OP, tokenize.NUMBER)


def count_tokens(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*.py"):
        with tokenize.open(path) as file:
            total += sum(token.type in COUNTED for token in tokenize.generate_tokens(file.readline))
    return total


if __name__ == "__main__":
    whole = count_tokens(LIBRARY)
    subpackages = {name: count_tokens(LIBRARY / name) for name in ("tabular", "experiments")}
    sizes = {"core": whole - sum(subpackages.values()), **subpackages, "whole": whole}
    for name, tokens in sizes.items():
        print(f"{name:12}{tokens:8,}")
