"""Calibration that follows a drifting world, one observed row at a time."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from .base import LEVELS, Array, Predictive
from .conformal import Conformal
from .sides import EachSide, TwoSided, _extended

_LEVELS = np.array(LEVELS)
_NOMINAL = ndtri(_LEVELS)
#: A level moves in normal scores. With this gain, it moves by ``rate`` in probability.
_GAIN = np.sqrt(2 * np.pi) * np.exp(_NOMINAL.clip(-1.645, 1.645) ** 2 / 2)


@cache
def _ranks(count: int) -> Array:
    return ndtri(np.arange(1, count + 1) / (count + 1))


@dataclass(eq=False)
class Adaptive:
    """Adaptive conformal inference (Gibbs and Candès 2021), at every level, on a rolling window.

    The q-quantile is issued at the score of rank Φ(z) among the latest. After each outcome, z moves
    by a step times q − 1{the outcome was at or below that quantile}. The steps add up to the net
    move of z, so while z stays bounded the share of outcomes below it tends to q, for any data.

    Parameters
    ----------
    scores
        Signed scores, oldest first.
    rate
        The step, in probability. 0 leaves a plain rolling window.
    window
        How many of the latest scores are kept.
    delay
        How many later rows are predicted before a row's outcome is known.
    """

    scores: Array
    aims: Array  #: z, for each default level
    issued: Array  #: the scores at which those levels were lately issued, oldest first
    seen: int  #: how many outcomes there have been

    @classmethod
    def start(cls, calibrator: Conformal | EachSide | None) -> "Adaptive":
        """From a model's calibration so far, or from taking the model at its word.

        Parameters
        ----------
        calibrator
            Its scores have no order in time, so they are shuffled.
        """
        scores = _ranks(99) if calibrator is None else calibrator.scores
        scores = np.r_[-scores, scores] if isinstance(calibrator, Conformal) else scores
        shuffled = np.random.default_rng(0).permutation(scores)
        return cls(shuffled, _NOMINAL, np.empty((0, len(LEVELS))), 0)

    @staticmethod
    def _read(scores: Array, aims: Array) -> Array:
        return _extended(aims, _ranks(len(scores)), np.sort(scores))

    def after(self, scores: Array, rate: float, window: int, delay: int) -> "Adaptive":
        """The calibrator once these outcomes have been seen."""
        recent, aims, issued = self.scores, self.aims, list(self.issued)
        for score in scores:
            issued = [*issued, self._read(recent, aims)][-delay - 1 :]
            # Sorting keeps each level answerable for the quantile that it issues.
            aims = np.sort(aims + rate * _GAIN * (_LEVELS - (score <= issued[0])))
            recent = np.append(recent, score)[-window:]
        return Adaptive(recent, aims, np.array(issued), self.seen + len(scores))

    def apply(self, distribution: Predictive) -> TwoSided:
        aims = _extended(_ranks(1999), _NOMINAL, self.aims)
        return TwoSided(distribution, self._read(self.scores, aims), centred=True)
