"""The loop: epochs, early stopping for each member, and the weights that are kept."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..distributions.base import Array
from ..networks import Stacked
from .checkpoints import Checkpoint, signature
from .hardware import resolve_device, seeded
from .members import Members

#: A cycle is validated at least this often, so that the kept epoch is near the best step.
_VALIDATIONS = 30
#: The share of a cycle's steps in which the rate climbs, as is usual for one cycle.
_WARM_UP = 0.1
#: About this many training rows are scored before and after training, to notice a blow-up.
_CHECKED_ROWS = 256
#: Weighted validation rows are drawn this many times over, so that few are missed by chance.
_VALIDATION_DRAWS = 4


class DivergenceError(FloatingPointError, ValueError):
    """Training diverged: the loss was not finite, or ended far higher than it began."""


@dataclass(frozen=True)
class Schedule:
    """The settings of a training run with the Adam optimiser.

    Parameters
    ----------
    max_epochs
        The largest number of epochs to train for.
    batch_size
        The number of rows in each training step.
    learning_rate
        The learning rate, or its peak if ``shape`` is ``"one_cycle"``.
    patience
        A member stops after this many epochs without a better validation loss. ``None`` never stops
        early.
    weight_decay
        The strength of weight decay, applied as in AdamW.
    shape
        How the learning rate changes. ``"constant"`` keeps it fixed. ``"one_cycle"`` raises it from
        zero over the first tenth of the steps, and then lowers it to zero along a cosine.
    """

    max_epochs: int = 500
    patience: int | None = 50
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    shape: Literal["constant", "one_cycle"] = "constant"
    #: How many times each epoch goes through the rows. Validation comes once an epoch, so more
    #: passes save time on a small data set.
    passes: int = 1
    #: Whether to validate and keep a running average of the weights, which is less noisy than the
    #: weights of the last step.
    average: bool = False

    def __post_init__(self) -> None:
        for name in ("max_epochs", "batch_size", "passes"):
            if (getattr(self, name) or 0) < 1:
                raise ValueError(f"{name} must be 1 or more, not {getattr(self, name)}.")
        if self.shape not in ("constant", "one_cycle"):
            raise ValueError(f"shape must be 'constant' or 'one_cycle', not {self.shape!r}.")

    @classmethod
    def one_cycle(
        cls, steps: int, rows: int, batch_size: int, learning_rate: float, decay: float = 0.0
    ) -> "Schedule":
        """A one-cycle schedule of about ``steps`` steps, with no early stopping.

        On a small data set each epoch has several passes, so that there are only 30 to 60
        validations.

        Parameters
        ----------
        steps
            About how many steps to take.
        rows
            The number of training rows.
        decay
            The ``weight_decay``.
        """
        batch_size = min(batch_size, rows)
        passes = max(1, steps // _VALIDATIONS * batch_size // rows)
        epochs = max(1, round(steps / math.ceil(passes * rows / batch_size)))
        return cls(epochs, None, batch_size, learning_rate, decay, "one_cycle", passes)

    def rates(self, epoch: int, steps: int) -> list[float]:
        """The learning rate at each step of an epoch.

        Parameters
        ----------
        epoch
            Its number, from 0.
        steps
            The steps in each epoch.
        """
        if self.shape == "constant":
            return [self.learning_rate] * steps
        done = (epoch * steps + np.arange(steps) + 0.5) / (self.max_epochs * steps)
        falling = (1 + np.cos(np.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
        return (self.learning_rate * np.where(done < _WARM_UP, done / _WARM_UP, falling)).tolist()


@dataclass
class History:
    """Each member's mean loss in each epoch, (members, epochs). It is NaN once a member stops."""

    training: Array  #: the loss on the training rows
    validation: Array  #: the loss on the validation rows
    #: Each member's epoch with the lowest validation loss, counted from 0. Without validation rows,
    #: it is the last epoch.
    best_epoch: Array

    @property
    def epochs(self) -> Array:
        """How many epochs each member trained for."""
        return np.isfinite(self.training).sum(1)

    def of(self, members: Sequence[int]) -> "History":
        """The history of some members.

        Parameters
        ----------
        members
            Their positions in the stack, counted from 0.
        """
        index, end = list(members), self.epochs[list(members)].max()
        return History(
            self.training[index, :end], self.validation[index, :end], self.best_epoch[index]
        )


def _row_numbers(rows: ArrayLike, members: int, size: int) -> Array:
    numbers = np.asarray(rows)
    if numbers.size and (
        numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= size
    ):
        raise ValueError(f"Rows must be given as whole numbers from 0 to {size - 1}.")
    return np.broadcast_to(numbers.astype(np.int64), (members, numbers.shape[-1]))


def drawn_by_weight(rows: Array, weight: Array | None, rng: np.random.Generator) -> Array:
    """As many rows again, each drawn within one of its share by ``weight``, which is by number."""
    if weight is None or not len(rows):
        return rows
    ends = np.cumsum(weight[rows])
    return rows[np.searchsorted(ends, (np.arange(len(rows)) + rng.random()) / len(rows) * ends[-1])]


def _require(healthy: Array, schedule: Schedule, what: str) -> None:
    if not healthy.all():
        raise DivergenceError(
            f"Training diverged: {what}. Lower learning_rate (it is {schedule.learning_rate}), "
            "and check the data for extreme values."
        )


def train(
    module: nn.Module,
    data: Sequence[Tensor],
    schedule: Schedule,
    *,
    rows: ArrayLike | None = None,
    validation_rows: ArrayLike = (),
    seeds: Sequence[int] | None = None,
    device: str | torch.device = "auto",
    verbose: bool = False,
    checkpoint: str | os.PathLike | None = None,
    restore_best: bool = True,
    checkpoint_seconds: float = 120,
    sample_weight: ArrayLike | None = None,
) -> History:
    """Train ``module`` in place, and leave it on ``device`` in evaluation mode.

    ``module(*batch)`` must return the mean loss of each member. A :class:`~uqlib.networks.Stacked`
    module gets batches of shape (members, rows, ...). Any other module counts as one member, and
    gets (rows, ...). Each member has its own batches and Adam state. It ends with the weights of
    its best validation epoch, or of its last epoch if there are no validation rows.

    Parameters
    ----------
    module
        The PyTorch module to train.
    data
        Tensors with one row for each example, such as ``(x, y)``. For a ``DataLoader``, write a
        loop of your own.
    schedule
        The epochs, batch size and learning rate, as a :class:`Schedule`.
    rows
        The row numbers of the training set: (rows,) for all members, or (members, rows). By
        default, every row that is not in ``validation_rows``.
    validation_rows
        The row numbers of the validation set, in either of those shapes.
    seeds
        A seed for each member, which shuffles its batches. The first also seeds PyTorch's global
        generator during training, and that generator's state is restored afterwards.
    device
        Where to train. Here ``"auto"`` takes a CUDA GPU whenever there is one, however small the
        module, unless :func:`default_device` or ``UQLIB_DEVICE`` names another device.
    checkpoint
        A file in which to save the state of training. If training is interrupted, the same call on
        the same untrained module resumes from that file. On the same CPU, it ends exactly as an
        uninterrupted run would. This works for one network, and not for a stack.
    checkpoint_seconds
        The checkpoint is written after any epoch that ends this many seconds after the last write,
        and at the end of training.
    restore_best
        If false, a member ends with the weights of the epoch at which it stopped.
    verbose
        Whether to show a progress bar.
    sample_weight
        A positive weight for each row of ``data``. Each epoch draws rows in proportion to their
        weights.

    Examples
    --------
    >>> from uqlib.networks import GaussianHead, HeadedMLP, StackedMLP
    >>> x = torch.linspace(-1, 1, 100)
    >>> five = HeadedMLP(StackedMLP((1, 16, 2), seeds=range(5)), GaussianHead())
    >>> train(five, (x[:, None], x**2), Schedule(max_epochs=3)).training.shape
    (5, 3)
    """
    if not isinstance(data, (Sequence, Tensor)) or not all(map(torch.is_tensor, data)):
        raise TypeError(
            "train takes a tuple of tensors with one row for each example, such as (x, y), and "
            f"makes its own batches. This {type(data).__name__} is not one. Convert arrays with "
            "torch.as_tensor; for a DataLoader, call the module in a loop of your own."
        )
    device = resolve_device(device)
    count = module.members if isinstance(module, Stacked) else 1
    size = len(data[0])
    seeds = range(count) if seeds is None else seeds
    if len(seeds) != count or any(len(tensor) != size for tensor in data):
        raise ValueError(f"Give {count} seeds, one per member, and data tensors of equal length.")
    held_out = _row_numbers(validation_rows, count, size)
    if rows is None:
        rows = np.stack([np.setdiff1d(np.arange(size), excluded) for excluded in held_out])
    trained_on = _row_numbers(rows, count, size)
    if not trained_on.size:
        raise ValueError("No row is left to train on. Give more rows, or validate on fewer.")
    trained_on = np.tile(trained_on, schedule.passes)
    steps = math.ceil(trained_on.shape[1] / schedule.batch_size)
    weight = None if sample_weight is None else np.asarray(sample_weight, float)
    if weight is not None:
        if weight.shape != (size,) or not np.all((weight > 0) & (weight < np.inf)):
            raise ValueError(
                f"sample_weight must have a positive, finite number for each of the {size} rows."
            )
        held_out = np.tile(held_out, _VALIDATION_DRAWS)

    def drawn(numbers: Array, epoch: int = 0) -> Array:
        if weight is None:
            return numbers
        rngs = (np.random.default_rng([seed, epoch]) for seed in seeds)
        return np.stack([drawn_by_weight(rows, weight, rng) for rows, rng in zip(numbers, rngs)])

    held_out = drawn(held_out)
    training: list[Array] = []
    validation: list[Array] = []
    best, best_epoch = np.full(count, np.inf), np.zeros(count, int)
    with (
        seeded(seeds[0], device),
        torch.enable_grad(),
        tqdm(range(schedule.max_epochs), unit="epoch", disable=not verbose) as bar,
    ):
        on_device = [tensor.to(device) for tensor in data]
        members = Members(
            module.to(device), on_device, seeds, schedule.batch_size, schedule.average
        )
        sample = drawn(trained_on)[:, :: max(1, trained_on.shape[1] // _CHECKED_ROWS)]
        untrained = members.evaluate(sample)
        saved, finished, written = None, [], time.monotonic()
        if checkpoint is not None:
            plan = repr(schedule) if restore_best else f"{schedule!r}, last weights"
            run = signature(module, data, plan, list(seeds), drawn(trained_on), held_out)
            saved = Checkpoint(checkpoint, members, run)
            finished = saved.resume()
        for epoch in bar:
            active, is_new = members.active, epoch >= len(finished)
            if is_new:
                rates = schedule.rates(epoch, steps)
                epoch_rows = drawn(trained_on, epoch)
                training.append(members.train(epoch_rows, rates, schedule.weight_decay))
                _require(np.isfinite(training[-1][active]), schedule, "the loss is not finite")
            else:
                training.append(finished[epoch][0])
            with members.averaged():
                validation.append(members.evaluate(held_out) if is_new else finished[epoch][1])
                better = validation[-1] < best if held_out.size else np.ones(count, bool)
                best[better], best_epoch[better] = validation[-1][better], epoch
                members.remember((better | (not restore_best)) & is_new)
            if schedule.patience is not None:
                members.retain(epoch - best_epoch < schedule.patience)
            is_last = not members.active.size or epoch + 1 == schedule.max_epochs
            if saved and is_new and (is_last or time.monotonic() - written >= checkpoint_seconds):
                saved.write(training, validation)
                written = time.monotonic()
            if verbose:
                loss = training[-1][active].mean()
                bar.set_postfix(members=len(active), loss=f"{loss:.3f}", refresh=False)
            if not members.active.size:
                break
        _require(best != np.inf, schedule, "the validation loss was never finite")
        members.restore()
        # The losses stay finite for absurd weights, so a blow-up need not show as NaN.
        limit = untrained + np.maximum(1, np.abs(untrained))
        _require(members.evaluate(sample) < limit, schedule, "it ended far worse than it began")
    module.eval()
    return History(np.transpose(training), np.transpose(validation), best_epoch)
