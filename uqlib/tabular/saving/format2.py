"""Format 2: a tree of parts, each with its class's name and its whole state.

Parts are rebuilt without calling their constructors, so no default or constant there can change
an old model. Renaming a part or one of its attributes needs a new format.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uqlib import distributions, networks, rba

from .. import chain, rows, tables, targets
from ..learners import base, crossfit, evidence, forest, gaussian_process, linear, mlp, variational
from ..learners.rba import Attending

#: The only classes that a file can ask for.
PARTS: dict[str, Any] = {
    part.__name__: part
    for part in (
        *(chain.Chain, tables.Encoder, targets.Linear, targets.Asinh, distributions.Conformal),
        *(mlp.Networks, mlp.Stack, crossfit.Folds, variational.Draws, variational.BayesianMLP),
        *(gaussian_process.Posterior, gaussian_process.Process, Attending, rba.attention._Sublayer),
        *(distributions.EachSide, distributions.Adaptive, distributions.Support, rows.Fitted),
        *(base.Team, linear.Line, forest.Trees, evidence.Evidence, evidence.Features),
        *(nn.Sequential, nn.Identity, nn.GELU, nn.Dropout),
        *(getattr(layer, name) for layer in (networks, rba) for name in layer.__all__),
    )
    if isinstance(part, type)
}
_HELD = ("_parameters", "_buffers", "_modules")
_BARE = set(vars(nn.Module()))


def _state(part: Any) -> dict[str, Any]:
    if hasattr(part, "state"):  # it holds another library's objects, and describes them itself
        return part.state()
    if not isinstance(part, nn.Module):
        return {name: value for name, value in vars(part).items() if name != "history"}
    own = {name: value for name, value in vars(part).items() if name not in _BARE or name in _HELD}
    return own | {"_non_persistent_buffers_set": sorted(part._non_persistent_buffers_set)}


def describe(value: Any, arrays: dict[str, Tensor]) -> Any:
    """``value`` as JSON. Its arrays are added to ``arrays``, and named in their place."""
    if isinstance(value, (Tensor, np.ndarray)):
        is_array = isinstance(value, np.ndarray)
        arrays[name := str(len(arrays))] = torch.tensor(value.copy()) if is_array else value  # type: ignore
        return {"array" if is_array else "tensor": name}
    if isinstance(value, dict):
        return {"dict": {key: describe(item, arrays) for key, item in value.items()}}
    if isinstance(value, (list, tuple)):
        items = [describe(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, (str, int, float, np.generic)):
        return value
    if PARTS.get(name := type(value).__name__) is not type(value):
        raise ValueError(f"A model file holds no code, so it cannot hold your {name}.")
    return {"part": name, "state": describe(_state(value), arrays)["dict"]}


def build(node: Any, arrays: dict[str, Tensor], device: torch.device) -> Any:
    """What :func:`describe` was given, with its networks on ``device``."""
    if isinstance(node, list):
        return [build(item, arrays, device) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node or "tensor" in node:
        return (
            arrays[node["array"]].numpy() if "array" in node else arrays[node["tensor"]].to(device)
        )
    if "tuple" in node:
        return tuple(build(node["tuple"], arrays, device))
    if "dict" in node:
        return {key: build(item, arrays, device) for key, item in node["dict"].items()}
    if (kind := PARTS.get(node["part"])) is None:
        raise ValueError(f"This model has a {node['part']}, of a newer uqlib. Upgrade uqlib.")
    state = build({"dict": node["state"]}, arrays, device)
    if hasattr(kind, "from_state"):
        return kind.from_state(**state).to(device).eval()
    part = object.__new__(kind)
    if isinstance(part, nn.Module):
        nn.Module.__init__(part)
        state["_parameters"] = {k: nn.Parameter(v) for k, v in state["_parameters"].items()}
        state["_non_persistent_buffers_set"] = set(state["_non_persistent_buffers_set"])
        state["training"] = False
    vars(part).update(state)
    return part
