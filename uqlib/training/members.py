"""The members that are still training: their batches, their Adam state and their best weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..distributions.base import Array
from ..networks.mlp import HeadedMLP
from ..networks.stack import Stacked, generator, select
from .hardware import Plan, fast_products, in_threads, share_out

#: About this many rows are gathered or evaluated at once, counted over a group's members.
CHUNK_ROWS = 4096


def _weights(module: nn.Module) -> list[Tensor]:
    return [weight for weight in module.parameters() if weight.requires_grad]


@dataclass
class _Group:
    ids: Array
    module: nn.Module
    moments: list[
        Tensor
    ]  # Adam's first moments for each weight, then its second, then any averages

    def loss(self, *batch: Tensor) -> Tensor:
        loss = self.module(*batch)
        if loss.numel() != len(self.ids):
            raise ValueError(
                f"The module must return one loss for each of its {len(self.ids)} members, and "
                f"returned shape {tuple(loss.shape)}. Take the mean over the batch."
            )
        return loss.reshape(-1)

    @cached_property
    def differentiate(self) -> Callable[..., tuple[Tensor, Any]]:
        """A function from a batch to the losses and the gradient of each weight."""
        weights = _weights(self.module)
        if type(self.module) is HeadedMLP and len(weights) == len(list(self.module.parameters())):
            return self.module.differentiator()

        def by_autograd(*batch: Tensor) -> tuple[Tensor, Any]:
            loss = self.loss(*batch)
            gradients = torch.autograd.grad(loss.sum(), weights, materialize_grads=True)
            # Adam's kernel reads memory in order, so a gradient must be laid out as its weight.
            return loss.detach(), [
                g if g.stride() == w.stride() else torch.empty_like(w).copy_(g)
                for g, w in zip(gradients, weights)
            ]

        return by_autograd


class Members:
    """Steps the active members of a module. Results are (members,), with NaN for the others."""

    def __init__(
        self,
        module: nn.Module,
        data: Sequence[Tensor],
        seeds: Sequence[int],
        batch_size: int,
        average: bool = False,
    ):
        self.module, self.data, self.batch_size = module, data, batch_size
        self.stacked, self.device = isinstance(module, Stacked), data[0].device
        self.shufflers = [generator(seed, "batches") for seed in seeds]
        self.plan = Plan(groups=1, workers=1, threads=torch.get_num_threads())
        self.steps = 0
        # A stack's own weights hold the best so far, while copies of them train.
        self.best = {} if self.stacked else {k: v.clone() for k, v in module.state_dict().items()}
        moments = [torch.zeros_like(weight) for weight in _weights(module) * (2 + average)]
        self.groups = [_Group(np.arange(len(seeds)), module, moments)]
        self._regroup(np.ones(len(seeds), bool))

    @property
    def active(self) -> Array:
        """The numbers of the members that have not stopped."""
        return np.array([i for group in self.groups for i in group.ids], int)

    def retain(self, keep: Array) -> None:
        """Stop the members for which ``keep`` is false."""
        if not keep[self.active].all():
            self._regroup(keep)

    def _regroup(self, keep: Array) -> None:
        ids, old = self.active, self.groups
        places = np.flatnonzero(keep[ids])
        if not self.stacked or not places.size:
            self.groups = old if places.size else []
            return
        state = [torch.cat(p) for p in zip(*(_weights(g.module) + g.moments for g in old))]
        split = len(_weights(self.module))
        if self.device.type == "cpu":
            size = sum(weight[0].numel() for weight in state[:split])
            self.plan = share_out(len(places), size, self.batch_size)
        self.groups = []
        for part in np.array_split(places, self.plan.groups):
            module = select(self.module, ids[part].tolist())
            rows = [tensor.detach()[part] for tensor in state]
            for weight, value in zip(_weights(module), rows):
                weight.data = value
            self.groups.append(_Group(ids[part], module, rows[split:]))

    def _batch(self, rows: Tensor) -> list[Tensor]:
        flat, shape = rows.reshape(-1), rows.shape if self.stacked else rows.shape[1:]
        return [t.index_select(0, flat).view(*shape, *t.shape[1:]) for t in self.data]

    def _gather(self, totals: list[Tensor], rows: int) -> Array:
        result = np.full(len(self.shufflers), np.nan)
        result[self.active] = torch.cat(totals).cpu().numpy() / rows
        return result

    def train(self, rows: Array, rates: Sequence[float], decay: float) -> Array:
        """One epoch on each member's ``rows``; its mean training loss."""
        epochs = [self.epoch(group, rows, rates, decay) for group in self.groups]
        with fast_products(self.plan.large):
            totals = in_threads(epochs, self.plan.workers, self.plan.threads)
        self.steps += len(rates)
        return self._gather(totals, rows.shape[1])

    def _batches(self, order: Tensor) -> Iterator[Sequence[Tensor]]:
        """The batches of (members, rows) row numbers. A stack gathers several at a time."""
        size = self.batch_size
        whole = order.shape[1] // size * size if self.stacked else 0
        if whole:
            by_step = order[:, :whole].reshape(len(order), -1, size).transpose(0, 1)
            for block in by_step.split(max(1, CHUNK_ROWS // (size * len(order)))):
                yield from zip(*self._batch(block))
        for start in range(whole, order.shape[1], size):
            yield self._batch(order[:, start : start + size])

    def epoch(
        self, group: _Group, rows: Array, rates: Sequence[float], decay: float
    ) -> Iterator[Tensor]:
        """One group's epoch, which yields its summed losses after each step.

        Once the order of the rows is sent, nothing passes to or from the host.
        """
        order = np.stack([self.shufflers[i].permutation(rows[i]) for i in group.ids])
        batches = self._batches(torch.from_numpy(order).to(self.device))
        weights = [weight.detach() for weight in _weights(group.module.train())]
        first, second, averages = (
            group.moments[i * len(weights) :][: len(weights)] for i in range(3)
        )
        clock = torch.full((), float(self.steps), device=self.device)
        total = weights[0].new_zeros(len(group.ids))
        for step, (batch, rate) in enumerate(zip(batches, rates), self.steps):
            loss, gradients = group.differentiate(*batch)
            total.add_(loss, alpha=batch[0].shape[1 if self.stacked else 0])
            # torch.optim's kernel without its wrapper, which costs more than a small step.
            torch._fused_adamw_(
                weights, gradients, first, second, [], [clock.add_(1)] * len(weights),
                lr=rate, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8,
                amsgrad=False, maximize=False,
            )  # fmt: skip
            if averages:  # polynomial decay, which remembers about the last tenth of the steps
                torch._foreach_lerp_(averages, weights, 9 / (step + 9))
            yield total

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside the block, the members have their averaged weights, if those are kept."""

        def swap() -> None:
            for group in self.groups:
                weights = [weight.detach() for weight in _weights(group.module)]
                for weight, average in zip(weights, group.moments[2 * len(weights) :]):
                    present = weight.clone()
                    weight.copy_(average)
                    average.copy_(present)

        swap()
        yield
        swap()

    @torch.no_grad()
    def evaluate(self, rows: Array) -> Array:
        """Each member's mean loss on its ``rows``, in evaluation mode and in chunks."""
        if not rows.size:
            return np.full(len(self.shufflers), np.nan)
        totals = []
        for group in self.groups:
            size = max(self.batch_size, CHUNK_ROWS // len(group.ids) if self.stacked else 0)
            chunks = torch.from_numpy(rows[group.ids]).to(self.device).split(size, 1)
            group.module.eval()
            with fast_products(self.plan.large):
                losses = [group.loss(*self._batch(chunk)) * chunk.shape[1] for chunk in chunks]
            totals.append(torch.stack(losses).sum(0))
        return self._gather(totals, rows.shape[1])

    @torch.no_grad()
    def remember(self, better: Array) -> None:
        """Keep the present weights of the members for which ``better`` is true."""
        for group in self.groups:
            chosen = np.flatnonzero(better[group.ids])
            if chosen.size and self.stacked:
                for best, weight in zip(self.module.parameters(), group.module.parameters()):
                    for place in chosen:
                        best[group.ids[place]] = weight[place]
            elif chosen.size:
                self.best = {k: v.clone() for k, v in self.module.state_dict().items()}

    def restore(self) -> None:
        """Give the module every member's best weights, ready to be evaluated."""
        if not self.stacked:
            self.module.load_state_dict(self.best)
        self.groups = [_Group(np.arange(len(self.shufflers)), self.module, [])]
