"""Which posteriors have a fixed value here and now, and which had one in an earlier pass."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from ..networks.stack import node_in_backward

#: Draws that are remembered for activation checkpointing: far more than precede one backward pass.
_REMEMBERED_DRAWS = 256


class _Draw:
    """Fixed values, by their posterior's ``id``. Autograd numbers its nodes as it makes them, so
    the numbers from ``start`` to ``end`` say which nodes were made inside the draw."""

    start, end, is_in_backward = 0, math.inf, False

    def __init__(self, values: dict[int, Any]):
        self.values = values


class _Thread(threading.local):
    """A copy of the open draws for ``torch.compile``, which cannot read a context variable."""

    def __init__(self) -> None:
        self.draws: tuple[_Draw, ...] = ()


_thread = _Thread()
_open: ContextVar[tuple[_Draw, ...]] = ContextVar("draws", default=())  # the innermost is first
_recent: deque[_Draw] = deque(maxlen=_REMEMBERED_DRAWS)  # of every thread; the newest is first


def _open_draws() -> tuple[_Draw, ...]:
    return _thread.draws if is_dynamo_compiling() else _open.get()


def _set_open_draws(draws: tuple[_Draw, ...]) -> None:
    _thread.draws = draws
    if not is_dynamo_compiling():
        _open.set(draws)


@contextmanager
def fixed(values: Mapping[nn.Module, Tensor]) -> Iterator[None]:
    """Inside the block, each of these posteriors gives its value and does not sample."""
    outer = _open_draws()
    draw = _Draw({id(posterior): value for posterior, value in values.items()})
    if not is_dynamo_compiling():
        draw.start = torch.autograd._get_sequence_nr()
        draw.is_in_backward = node_in_backward() is not None
        _recent.appendleft(draw)
    _set_open_draws((draw, *outer))
    try:
        yield
    finally:
        _set_open_draws(outer)
        if not is_dynamo_compiling():
            draw.end = torch.autograd._get_sequence_nr()
            draw.values = dict.fromkeys(draw.values)  # frees the weights and their graph
            if draw.end == draw.start:  # it recorded no gradient, so nothing will repeat it
                with suppress(ValueError):
                    _recent.remove(draw)


def _check_repeated_pass(key: int, present: _Draw | None, node_number: int) -> None:
    """Checkpointing repeats a forward pass during ``backward``. It must meet the same draw."""
    covering = (draw for draw in tuple(_recent) if draw.start <= node_number < draw.end)
    original = next((draw for draw in covering if key in draw.values), None)
    if present is not original and not (present and present.is_in_backward):
        raise RuntimeError(
            "Activation checkpointing repeats the forward pass during backward, where rba.draw "
            "no longer fixes the same weights, so the gradients would be wrong. Put "
            "`with rba.draw(...)` inside the function that you checkpoint, or leave it out."
        )


def fixed_value(posterior: nn.Module) -> Tensor | None:
    """The value that the innermost draw has fixed for this posterior, if any."""
    present = None
    for draw in _open_draws():
        if present is None and id(posterior) in draw.values:
            present = draw
    if (node := node_in_backward()) is not None:
        _check_repeated_pass(id(posterior), present, node._sequence_nr())
    return None if present is None else present.values[id(posterior)]
