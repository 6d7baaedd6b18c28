"""One step: the gradients, and AdamW. Each has a plain form, and a fast one tested against it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ..losses import widened
from ..networks.backprop import is_exact_for, written_out
from .hardware import takes_fast_steps

Gradients = Callable[..., tuple[Tensor, Sequence[Tensor]]]


def trainable(module: nn.Module) -> list[Tensor]:
    """The weights that training changes."""
    return [weight for weight in module.parameters() if weight.requires_grad]


def member_losses(module: nn.Module, members: int, *batch: Tensor) -> Tensor:
    """The module's loss on a batch, (members,)."""
    torch.clear_autocast_cache()  # under autocast it would hold the weights of the first step
    loss = module(*batch)
    if loss.numel() != members:
        raise ValueError(
            f"The module must return one loss for each of its {members} members, and "
            f"returned shape {tuple(loss.shape)}. Take the mean over the batch."
        )
    return widened(loss).reshape(-1)


def by_autograd(module: nn.Module, members: int, *batch: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The plain step: each member's loss, and the gradient of each trainable weight."""
    loss, weights = member_losses(module, members, *batch), trainable(module)
    gradients = torch.autograd.grad(loss.sum(), weights, materialize_grads=True)
    # Adam's kernel reads memory in order, so a gradient must be laid out as its weight.
    return loss.detach(), [
        gradient
        if gradient.stride() == weight.stride()
        else torch.empty_like(weight).copy_(gradient)
        for gradient, weight in zip(gradients, weights)
    ]


def gradients_of(module: nn.Module, members: int) -> Gradients:
    """The written-out backward pass where it is known to be exact, and otherwise autograd."""
    fast = takes_fast_steps(trainable(module)[0].device) and is_exact_for(module)
    return written_out(module) if fast else partial(by_autograd, module, members)


class Adam:
    """AdamW on given gradients. ``moments`` holds each weight's first moment, then its second.

    It calls PyTorch's fused kernel directly, since ``torch.optim``'s wrapper costs more than a
    small step. That kernel is private: where it is missing or refuses the call, as on a device
    that lacks it, the public function takes over.
    """

    def __init__(self, weights: Sequence[Tensor], moments: Sequence[Tensor]):
        self.weights, count = [weight.detach() for weight in weights], len(weights)
        self.first, self.second = list(moments[:count]), list(moments[count : 2 * count])
        self.clock = torch.zeros((), dtype=torch.float32, device=weights[0].device)
        self.no_maxima: list[Tensor] = []
        self.fused = takes_fast_steps(self.clock.device)

    def step(self, gradients: Sequence[Tensor], rate: Any, decay: float) -> None:
        """Change the weights in place. ``rate`` is a number, or a tensor on the weights' device."""
        state = (self.weights, list(gradients), self.first, self.second, self.no_maxima)
        options: Any = dict(lr=rate, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8)
        options.update(amsgrad=False, maximize=False)
        self.clock.add_(1)
        if self.fused:
            try:
                return torch._fused_adamw_(*state, [self.clock] * len(gradients), **options)
            except (AttributeError, TypeError, NotImplementedError):
                self.fused = False
        clocks = [self.clock - 1 for _ in gradients]  # each is advanced by the call
        adamw(*state, clocks, capturable=self.clock.is_cuda, **options)
