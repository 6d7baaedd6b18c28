"""A step's gradients: by autograd, or for a stacked MLP written out so that arrays are reused.

Autograd allocates each activation and gradient afresh. For a stack they are large enough to come
from the operating system, and the page faults then cost more than the arithmetic.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from ..losses import widened
from .heads import Head
from .mlp import SLOPE, HeadedMLP, StackedMLP
from .stack import Noise

_aten = torch.ops.aten
#: From a batch to each member's loss and each trainable weight's gradient.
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


class Backprop:
    """One step's arrays, for batches of ``rows`` rows. Each call overwrites the last one's."""

    def __init__(self, layers: Sequence[tuple[Tensor, Tensor]], rows: int, gradients: list[Tensor]):
        self.weights = [weight.detach() for weight, _ in layers]
        self.biases = [bias.detach() for _, bias in layers]
        self.transposed = [weight.mT for weight in self.weights]
        self.gradients = gradients
        first = self.weights[0]
        shapes = [(len(first), rows, weight.shape[2]) for weight in self.weights[:-1]]
        self.hidden = [first.new_empty(shape) for shape in shapes]
        self.gates = [first.new_empty(shape) for shape in shapes]
        self.zero, self.one = first.new_zeros(()), first.new_ones(())

    def forward(self, x: Tensor, leaky: bool, noise: Noise, dropout: float) -> Tensor:
        """The outputs, (members, rows, outputs). Dropout goes with the leaky ReLU only."""
        self.x, self.leaky, self.scale = x, leaky, noise.scale(dropout)
        for weight, bias, hidden, gate in zip(self.weights, self.biases, self.hidden, self.gates):
            if leaky:
                # The gate is the slope times the mask: both the layer's action and its derivative.
                torch.baddbmm(bias, x, weight, out=hidden)
                kept = noise.fill(gate, dropout) if dropout else self.one
                _aten.leaky_relu_backward.grad_input(kept, hidden, SLOPE, False, grad_input=gate)
                x = torch.addcmul(self.zero, hidden, gate, value=self.scale, out=hidden)
            else:
                x = _aten.gelu.out(torch.baddbmm(bias, x, weight, out=gate), out=hidden)
        # Laid out so that each output is contiguous along the rows, which vectorises the head.
        return torch.baddbmm(self.biases[-1].mT, self.transposed[-1], x.mT).mT

    def backward(self, upstream: Tensor, to_input: bool) -> Tensor | None:
        """Fill ``gradients`` from the outputs' gradient; return the input's, if it is wanted."""
        for i in reversed(range(len(self.weights))):
            below = self.hidden[i - 1] if i else self.x
            if i == len(self.hidden):  # with few outputs, the product is twice as fast transposed
                self.gradients[2 * i].copy_(torch.bmm(upstream.mT, below).mT)
            else:
                torch.bmm(below.mT, upstream, out=self.gradients[2 * i])
            torch.sum(upstream, 1, keepdim=True, out=self.gradients[2 * i + 1])
            if i:
                upstream = torch.bmm(upstream, self.transposed[i], out=below)
                gate = self.gates[i - 1]
                if self.leaky:
                    torch.addcmul(self.zero, upstream, gate, value=self.scale, out=upstream)
                else:
                    _aten.gelu_backward.grad_input(upstream, gate, grad_input=upstream)
        return torch.bmm(upstream, self.transposed[0]) if to_input else None


def is_untouched(module: nn.Module) -> bool:
    """Whether calling the module runs its class's code alone: no hook, and no replaced method."""
    has_hooks = any(value for name, value in vars(module).items() if name.endswith("_hooks"))
    has_hooks |= any(weight._backward_hooks for weight in module.parameters(recurse=False))
    is_patched = any(callable(getattr(type(module), name, None)) for name in vars(module))
    return not has_hooks and not is_patched


def is_exact_for(network: nn.Module) -> bool:
    """Whether :func:`written_out` computes what autograd would. A subclass may do anything."""
    if type(network) is not HeadedMLP or type(network.body) is not StackedMLP:
        return False
    body, weights = network.body, list(network.parameters())
    counted = 2 * (len(body.sizes) - 1) + len(list(network.embedding.parameters()))
    plain = type(body.noise) is Noise and all(map(is_untouched, (network, body, body.noise)))
    plain &= (body.leaky or not body.dropout) and not torch._C._is_any_autocast_enabled()
    return plain and len(weights) == counted and all(w.requires_grad for w in weights)


def written_out(network: Any) -> Gradients:
    """The fast step of a ``HeadedMLP``. Only its head and embedding go through autograd."""
    body, head, embedding = network.body, network.head, network.embedding
    gradients = [torch.empty_like(weight) for weight in body.parameters()]
    backprop_for = cache(partial(Backprop, body.layers(), gradients=gradients))
    embedded = trainable(embedding)
    # A missing target makes a member's mean loss NaN in any case, so the guard can be skipped.
    skips_guard = type(head).loss is Head.loss and is_untouched(head)

    def differentiate(x: Tensor, y: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        x = x if type(embedding) is nn.Identity else embedding(x)
        backprop = backprop_for(x.shape[1])
        raw = backprop.forward(x.detach(), body.leaky, body.noise, body.dropout).requires_grad_()
        if skips_guard:
            head.check(raw, y)
        loss = head._loss(y, raw) if skips_guard else head.loss(raw, y)
        (to_raw,) = torch.autograd.grad(loss, raw, loss.new_full(loss.shape, 1 / loss.shape[-1]))
        to_x = backprop.backward(to_raw, bool(embedded))
        rest = torch.autograd.grad(x, embedded, to_x, materialize_grads=True) if embedded else ()
        loss = loss.detach().mean(-1)
        if network.l2:
            torch._foreach_add_(gradients[::2], backprop.weights, alpha=2 * network.l2)
            loss = network._penalised(loss).detach()
        return loss, [*gradients, *(gradient.contiguous() for gradient in rest)]

    return differentiate


def gradients_of(module: nn.Module, members: int, fast: bool = True) -> Gradients:
    """The written-out backward pass if it is wanted and known to be exact, or else autograd."""
    is_fast = fast and is_exact_for(module)
    return written_out(module) if is_fast else partial(by_autograd, module, members)
