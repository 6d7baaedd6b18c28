"""How far a column's values may go: in training, and in new rows."""

import warnings

import numpy as np

from uqlib.distributions.base import Array

NEW_GAPS = "had none in training"


class UnfamiliarRowsWarning(UserWarning):
    """New rows are unlike the training rows, so their intervals may cover less than they say."""


def _reach(ordered: Array) -> float:
    """How far beyond the largest value an ordinary one may fall: further if the tail is long."""
    low, middle, high, top = ordered[(np.array([0, 0.5, 0.9, 1]) * (len(ordered) - 1)).astype(int)]
    tail = min(30, (top - middle) / (high - middle) / 2.5) if high > middle else 30
    return max(top - middle, (top - low) / 4) * max(1, tail) * (1 + 30 / len(ordered))


def tame_range(values: Array, share: float) -> list[float]:
    """The limits beyond which training values are wild, such as 99999999 among small ones.

    A side has at most three wild values, in at most ``share`` of the rows or in one. They lie ten
    reaches beyond all the others.
    """
    limits, values = [-np.inf, np.inf], values[~np.isnan(values)]
    for side, sign in enumerate((-1, 1) if len(values) >= 20 else ()):
        ordered = np.sort(sign * values)
        most = max(1, int(share * len(ordered)))
        for value in np.unique(ordered[-most:])[-3:]:
            rest = ordered[most : np.searchsorted(ordered, value)]
            if len(rest) + 2 * most >= len(ordered) and rest[-most - 1] > rest[0]:
                limit = rest[-1] + 10 * _reach(rest)
                if value > limit:
                    limits[side] = sign * float(limit)
                    break
    return limits


def fences(values: Array) -> list[float]:
    """Four limits, in order. Few ordinary new rows pass the inner two, and none the outer two."""
    ordered = np.sort(values)
    low, high = ordered[[0, -1]]
    margin = (high - low) / 10
    below, above = (8 * _reach(own) if margin else np.inf for own in (-ordered[::-1], ordered))
    outer = [low - below, high + above]
    inner = max(low - margin, low / 3) if 0 < low < high else low - margin
    if low >= 0 and margin:  # such a column seldom goes far below zero
        outer[0] = max(outer[0], min(0, 2 * low - ordered[len(ordered) // 4]))
    return [float(own) for own in (outer[0], max(inner, outer[0]), high + margin, outer[1])]


def is_many(count: int, rows: int, usual: float) -> bool:
    """Whether so many odd rows are well over their ``usual`` share."""
    return count > min(3 * usual * rows + min(5, rows / 50), rows * (1 + usual) / 2)


def outside(values: Array, limits: list[float]) -> Array:
    return (values < limits[0]) | (values > limits[-1])


def unfamiliar(values: Array, fences: list[float], usual: float) -> Array | None:
    """The values beyond the inner fences, if they are many or one is beyond the outer too."""
    if not (far := outside(values, fences[1:3])).any():
        return None
    if is_many(far.sum(), len(far), usual):
        return far
    return far if (far := outside(values, fences)).any() else None


def warn(notes: list[str], rows: int) -> None:
    """One warning for all columns. A few new gaps alone do not make rows unfamiliar."""
    if notes and all(note.endswith(NEW_GAPS) for note in notes):
        cause = "so the intervals of those rows do not allow for the missing value"
        warnings.warn(f"Column {'; column '.join(notes)}, {cause}.", stacklevel=2)
    elif notes:
        warnings.warn(
            f"Some of these {rows} row(s) are unlike the training rows, so their intervals may "
            f"cover less than they say. Column {'; column '.join(notes)}. Check them, or fit on "
            "rows like them.",
            UnfamiliarRowsWarning,
            stacklevel=2,
        )
