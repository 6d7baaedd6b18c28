"""Which posteriors have a fixed value here and now, and which had one in an earlier pass."""

import math
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from ..networks.stack import node_in_backward

#: Draws that are remembered for activation checkpointing: far more than precede one backward pass.
_REMEMBERED_DRAWS = 256


class _Draw:
    """Fixed values, by their posterior's keys. Autograd numbers its nodes as it makes them, so
    the numbers from ``start`` to ``end`` say which nodes were made inside the draw."""

    start, end, is_in_backward = 0, math.inf, False
    values: dict


_open: ContextVar[tuple] = ContextVar("draws", default=())  # the innermost is first
_thread = threading.local()  # a copy of that for torch.compile, which reads no context variable
_recent: deque = deque(maxlen=_REMEMBERED_DRAWS)  # every thread's draws; the newest is first


def _open_draws() -> tuple:
    return getattr(_thread, "draws", ()) if is_dynamo_compiling() else _open.get()


def _keys(posterior: nn.Module) -> tuple[int, ...]:
    """torch.export may call a proxy of the posterior, which shares only its ``__dict__``."""
    return (id(posterior),) if is_dynamo_compiling() else (id(posterior), id(vars(posterior)))


@contextmanager
def fixed(values: Mapping[nn.Module, Tensor]) -> Iterator[None]:
    """Inside the block, each of these posteriors gives its value and does not sample."""
    outer, draw = _open_draws(), _Draw()
    draw.values = {key: value for posterior, value in values.items() for key in _keys(posterior)}
    _thread.draws = (draw, *outer)
    if not is_dynamo_compiling():
        _open.set(_thread.draws)
        draw.start = torch.autograd._get_sequence_nr()
        draw.is_in_backward = node_in_backward() is not None
        _recent.appendleft(draw)
    try:
        yield
    finally:
        _thread.draws = outer
        if not is_dynamo_compiling():
            _open.set(outer)
            draw.end = torch.autograd._get_sequence_nr()
            draw.values = dict.fromkeys(draw.values)  # frees the weights and their graph
            if draw.end == draw.start:  # it recorded no gradient, so nothing will repeat it
                with suppress(ValueError):
                    _recent.remove(draw)


def _first_to_fix(posterior: nn.Module, draws: tuple | list) -> tuple[_Draw | None, int]:
    """That draw, and its key for the posterior."""
    for draw in draws:
        for key in _keys(posterior):
            if key in draw.values:
                return draw, key
    return None, 0


def fixed_value(posterior: nn.Module) -> Tensor | None:
    """The value that the innermost draw has fixed for this posterior, if any."""
    present, key = _first_to_fix(posterior, _open_draws())
    node = node_in_backward()
    if node is not None and not (present and present.is_in_backward):
        earlier = [draw for draw in tuple(_recent) if draw.start <= node._sequence_nr() < draw.end]
        if present is not _first_to_fix(posterior, earlier)[0]:
            raise RuntimeError(
                "Activation checkpointing repeats the forward pass during backward, where rba.draw "
                "no longer fixes the same weights, so the gradients would be wrong. Put "
                "`with rba.draw(...)` inside the function that you checkpoint, or leave it out."
            )
    return None if present is None else present.values[key]
