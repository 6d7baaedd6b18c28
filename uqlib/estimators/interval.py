"""The recommended default: cross-fitted quantile networks, calibrated on their own rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import ndtri
from torch import Tensor

from ..distributions import LEVELS, QuantileGrid, conformal_scores
from ..distributions.base import Array
from ..networks import HeadedMLP, StackedMLP, TiltedHead, WhitenedEmbedding
from ..training import Schedule, train
from .base import Regressor, Rows, in_chunks

#: The spreads of the starting frequencies, for each fold's smooth member and its sharp one.
FREQUENCIES = ((0.03, 0.06, 0.1, 0.2), (0.15, 0.5, 2.0, 6.0))
#: At most this many rows are scored for calibration, and this many validate each member.
MOST_SCORES = 20_000
_MEDIAN = LEVELS.index(0.5)


class _BlendHead(TiltedHead):
    """Quantiles of a warped target, from pairs of members: smooth, sharp, smooth, sharp...

    The warp is an asinh about the median, which tames long tails. Quantiles pass through any
    increasing map, so undoing it gives those of the target.
    """

    warp: Tensor  # centre, scale, the warped spread, and the warped range
    sharp: Tensor  # the sharp members' share of the blend
    stretch: Tensor  # of every quantile's distance from the median

    def __init__(self) -> None:
        super().__init__(LEVELS)
        for name, value in (("warp", [0.0] * 5), ("sharp", 0.5), ("stretch", 1.0)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float64))

    def adapt(self, y: Tensor) -> Tensor:
        """Fit the warp to training targets, and give them warped."""
        centre = float(np.median(y.numpy()))
        scale = 2 * (y - centre).abs().mean().item() or 1.0
        warped = torch.asinh((y.double() - centre) / scale)
        spread = warped.std().item() or 1.0
        self.warp = warped.new_tensor([centre, scale, spread, warped.min(), warped.max()])
        return (warped / spread).float()

    def quantiles(self, raw: Tensor) -> Array:
        """Each member's quantiles of the target: (folds, 2, rows, levels)."""
        centre, scale, spread, low, high = self.warp.tolist()
        warped = self.arrays(raw)[0] * spread
        seen = warped.clip(low, high)  # straight beyond the training range, not exponential
        values = centre + scale * (np.sinh(seen) + np.cosh(seen) * (warped - seen))
        return values.reshape(-1, 2, *values.shape[1:])

    def blend(self, pairs: Array) -> Array:
        """(..., 2, rows, levels) to (..., rows, levels)."""
        smooth, sharp = np.moveaxis(pairs, -3, 0)
        return smooth + self.sharp.item() * (sharp - smooth)

    def grid(self, values: Array, sd: Array | None = None) -> QuantileGrid:
        """Blended quantiles, (rows, levels), stretched."""
        median = values[:, [_MEDIAN]]
        stretched = median + self.stretch.item() * (values - median)
        return QuantileGrid(self.levels, stretched, np.zeros_like(values) if sd is None else sd)

    def distribution(self, raw: Tensor) -> QuantileGrid:
        pairs = self.quantiles(raw)
        mean = self.blend(pairs).mean(0)
        return self.grid(mean, np.sqrt(self.blend((pairs - mean) ** 2).mean(0)))


def _averaging_gain(folds: Array, held_out_by: Array, y: Array) -> float:
    """The error of the mean of all folds, over that of one: between 0.8 and 1.

    One fold's squared error is the mean's plus its own variance about the mean (Krogh and
    Vedelsby 1995). That variance is read from two folds that both trained on a row. They agree
    more there than on new rows, so the gain errs toward wide intervals.
    """
    count, rows = len(folds), np.arange(len(y))
    if count < 3:
        return 1.0
    own, first, second = (folds[(held_out_by + step) % count, rows] for step in range(3))
    width = own[:, -1] - own[:, 0] + 1e-12
    error = np.quantile(np.abs(y - own[:, _MEDIAN]) / width, 0.9)
    apart = np.quantile(np.abs(first - second)[:, _MEDIAN] / width, 0.9) / 2**0.5
    return max(1 - (1 - 1 / count) * (apart / (error + 1e-12)) ** 2, 0.64) ** 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class IntervalRegressor(Regressor):
    """Calibrated intervals at any coverage, with no tuning and no rows set aside.

    Each of ``n_folds`` folds is left out by two quantile networks, one smooth and one sharp.
    Their predictions for the rows that they left out set the blend of the two kinds, and the
    conformal scores. That has no proof of coverage; it is measured in the book. For the proof,
    call ``calibrate`` on rows of their own. For rows in time or in groups, give ``fit`` the
    latest rows or whole groups as ``X_val``: those then validate and calibrate in place of folds.

    ``predict`` gives the median. The epistemic spread is the members' disagreement. It grows away
    from the data, and the intervals need not, so read it to spot rows unlike any seen.

    Parameters
    ----------
    quantiles
        The levels of ``predict_quantiles``. They do not change the fit.
    hidden_layer_sizes, batch_size, n_steps
        By default they grow with the rows, from 3 × 64 units, 64 rows and 2,000 steps.
    max_epochs
        A cap on the passes over the rows.
    patience
        Validations without progress, of 30 or more in all, before a member stops.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> IntervalRegressor(n_steps=20).fit(X, X[:, 0]).predict_interval(X, coverage=0.83).shape
    (100, 2)
    """

    quantiles: Sequence[float] = LEVELS
    n_folds: int = 5
    hidden_layer_sizes: Sequence[int] | None = None
    dropout: float = 0.0
    batch_size: int | None = None
    learning_rate: float = 0.01
    n_steps: int | None = None
    max_epochs: int | None = None
    patience: int | None = 10
    random_state: Any = None
    device: str = "auto"
    verbose: bool = False

    _automatic: ClassVar[tuple[str, ...]] = ("hidden_layer_sizes", "batch_size")

    def _robust(self) -> bool:
        return True

    def _member_seeds(self, count: int | None = None, purpose: int = 0) -> list[int]:
        return super()._member_seeds(count or 2 * self.settings_["n_folds"], purpose)

    def _network(self, seeds: Sequence[int]) -> HeadedMLP:
        settings, head, inputs = self.settings_, _BlendHead(), len(self.encoding_.x_shift)
        spreads = FREQUENCIES * settings["n_folds"]
        embedding = WhitenedEmbedding(inputs, seeds, 4, spreads, 0.3, self.encoding_.continuous())
        hidden = np.atleast_1d(settings["hidden_layer_sizes"]).tolist()
        sizes, dropout = (embedding.n_outputs, *hidden, head.n_outputs), settings["dropout"]
        body = StackedMLP(sizes, seeds, dropout, "leaky_relu" if dropout else "gelu")
        return HeadedMLP(body, head, embedding=embedding)

    def _schedule(self, rows: int) -> Schedule:
        batch = self.batch_size or (64 if rows < 2_000 else 128 if rows < 16_000 else 256)
        steps = self.n_steps or round(2_000 * max(1, rows / 1_200) ** 0.4)
        if self.max_epochs is not None:
            steps = min(steps, self.max_epochs * -(-rows // batch))
        cycle = Schedule.one_cycle(steps, rows, batch, self.learning_rate, decay=0.05)
        return replace(cycle, patience=self.patience, average=True)

    def _train(self, copies: Sequence[Any], rows: Sequence[Rows]) -> None:
        for copy, own in zip(copies, rows):
            copy._fit(own)

    def _fit(self, rows: Rows) -> None:
        n, count, given = len(rows.y), self.n_folds, rows.held_out
        if self.hidden_layer_sizes is None:
            self.settings_["hidden_layer_sizes"] = (64 if n < 20_000 else 128,) * 3
        source = np.random.default_rng(self.seed_)
        order = np.arange(n)[::-1].copy() if given else source.permutation(n)
        # A stack's members hold out equally many rows, so neighbouring folds may share one.
        starts = np.zeros(count, int) if given else np.arange(count) * n // count
        size = given or -(-n // count)
        turned = np.stack([np.roll(order, -start) for start in starts]).repeat(2, 0)

        seeds = self._member_seeds()
        network: Any = self._network(seeds)
        network.embedding.adapt(rows.x[: n - given])
        self.history_ = train(
            network,
            (rows.x, network.head.adapt(rows.y)),
            self._schedule(n - size),
            rows=turned[:, size:],
            validation_rows=turned[:, : min(size, MOST_SCORES)],
            seeds=seeds,
            device=self.device,
            verbose=self.verbose,
        )
        self.network_ = network
        places = source.permutation(given or n)[:MOST_SCORES]
        held_out_by = None if given else np.searchsorted(starts, places, side="right") - 1
        self._calibrate_itself(rows.x[order[places]], rows.y[order[places]].numpy(), held_out_by)

    def _calibrate_itself(self, x: Tensor, y: Array, held_out_by: Array | None) -> None:
        """Set the blend, the stretch and the scores. ``None``: every fold held these rows out."""
        head = self.network_.head
        pairs = head.quantiles(self._outputs(x))
        if held_out_by is None:
            unseen = pairs.mean(0)
        else:
            unseen = pairs[held_out_by, :, np.arange(len(y))].swapaxes(0, 1)

        def loss(share: float) -> float:
            error = y[:, None] - (1 - share) * unseen[0] - share * unseen[1]
            return (error * (head.levels - (error < 0))).sum()

        head.sharp.fill_(min(np.linspace(0, 1, 11), key=loss))
        blended = head.blend(unseen)
        # Noise learned on training rows is too small, so the aleatoric spread is corrected too.
        typical = np.quantile(conformal_scores(head.grid(blended), y), 0.8)
        head.stretch.fill_(np.clip(typical / ndtri(0.9), 0.1, 10))
        self.scores_ = conformal_scores(head.grid(blended), y)
        if held_out_by is not None:
            head.stretch.mul_(_averaging_gain(head.blend(pairs), held_out_by, y))

    @torch.no_grad()
    def _outputs(self, x: Tensor) -> Tensor:
        return in_chunks(self.network_.outputs, x, self.network_, 512, axis=1)

    def _distribution(self, x: Tensor) -> QuantileGrid:
        return self.network_.head.distribution(self._outputs(x))

    def predict_quantiles(self, X: Any, quantiles: ArrayLike | None = None) -> Array:
        """(n, levels), calibrated and never crossing, at any levels."""
        own = self.settings_["quantiles"] if quantiles is None else quantiles
        return super().predict_quantiles(X, own)
