"""Writing files whole, for models and records."""

import json
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(
        f"A {type(value).__name__} cannot be stored. Use numbers, text, lists or arrays."
    )


def to_json(value: Any) -> str:
    """Compact JSON, with NumPy's arrays as lists."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step, so that no reader and no crash ever finds half a file."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    target = path.resolve()  # a link stays a link
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise OSError(
            error.errno, f"{error.strerror or error}. Save it elsewhere", str(path)
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()
