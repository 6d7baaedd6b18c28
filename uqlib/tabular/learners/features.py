"""The random features in which evidence is counted."""

from dataclasses import dataclass, replace

import numpy as np

from uqlib.distributions.base import Array

from .rows import Rows

#: The number of cosine waves, and the most linear features. Counting costs their square.
WAVES, MOST_LINEAR = 256, 128
#: The last few waves keep this short length scale: the target may be rough in a gap between the
#: rows, however smooth it is at them.
ROUGH_LENGTH, ROUGH_WAVES = 0.3, 64
#: Frequencies from a Student-t with these degrees of freedom make a Matérn-5/2 kernel.
DEGREES = 5


@dataclass
class Features:
    """φ(x): a constant, the inputs, a flag for each unseen category, and random cosine waves."""

    linear: Array
    frequencies: Array
    phases: Array

    @classmethod
    def draw(cls, rows: Rows, rng: np.random.Generator) -> "Features":
        inputs = rows.x[0].size
        is_table = rows.x.ndim == 2 and rows.sources is not None
        column_of = np.array(rows.sources if is_table else range(inputs))
        continuous = np.array(rows.continuous if is_table else range(inputs), int)
        norm = (column_of.max() + 1) ** 0.5

        if inputs <= MOST_LINEAR:
            linear = np.eye(inputs)
        else:
            linear = rng.normal(size=(inputs, MOST_LINEAR)) / MOST_LINEAR**0.5
        # A category's centred indicators add up to 0 for a label that was seen, and else to −1.
        flags = column_of[:, None] == np.setdiff1d(column_of, column_of[continuous])

        frequencies, half = rng.normal(size=(inputs, WAVES)) / norm, WAVES // 2
        if len(continuous):  # half of the waves run along one input each, to notice a gap in it
            along_one, frequencies[:, half:] = rng.normal(size=half), 0
            frequencies[np.resize(rng.permutation(continuous), half), range(half, WAVES)] = (
                along_one
            )
        frequencies /= np.sqrt(rng.chisquare(DEGREES, WAVES) / DEGREES)
        arrays = np.hstack([linear / norm, flags / 2]), frequencies, rng.random(WAVES) * 2 * np.pi
        return cls(*(array.astype(np.float32) for array in arrays))

    def with_length(self, length: float) -> "Features":
        """The same waves at another length scale, in standard deviations of the inputs."""
        lengths = np.full(WAVES, length, np.float32)
        lengths[-ROUGH_WAVES:] = ROUGH_LENGTH
        return replace(self, frequencies=self.frequencies / lengths)

    def __call__(self, x: Array) -> Array:
        x = x.reshape(len(x), -1)
        waves = np.cos(x @ self.frequencies + self.phases) * (2 / len(self.phases)) ** 0.5
        return np.hstack([np.ones((len(x), 1)), x @ self.linear, waves])
