"""Backpropagation through a stacked MLP, written out so that every large array is reused.

Autograd allocates each activation and gradient afresh. For a stack they are large enough to come
from the operating system, and the page faults then cost more than the arithmetic.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .stack import Noise

SLOPE = 0.2  #: of the leaky ReLU

_aten = torch.ops.aten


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
            torch.bmm(below.mT, upstream, out=self.gradients[2 * i])
            torch.sum(upstream, 1, keepdim=True, out=self.gradients[2 * i + 1])
            if i:
                upstream, gate = (
                    torch.bmm(upstream, self.transposed[i], out=below),
                    self.gates[i - 1],
                )
                if self.leaky:
                    torch.addcmul(self.zero, upstream, gate, value=self.scale, out=upstream)
                else:
                    _aten.gelu_backward.grad_input(upstream, gate, grad_input=upstream)
        return torch.bmm(upstream, self.transposed[0]) if to_input else None
