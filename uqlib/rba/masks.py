"""Attention's masks, with the meaning that ``torch.nn.MultiheadAttention`` gives them."""

import torch
from torch import Tensor


def _is_padding(mask: Tensor) -> Tensor:
    return mask.isneginf() if mask.is_floating_point() else mask


def given_masks(mask: Tensor | None, is_causal: bool) -> dict:
    """The keywords to pass on: none without a mask, since a user's own layer may take none."""
    return (
        {"key_padding_mask": mask, "is_causal": is_causal} if is_causal or mask is not None else {}
    )


def without_padding(x: Tensor, mask: Tensor | None) -> Tensor:
    """``x`` with zeros for its padding, since even a weight of 0 would pass on a NaN."""
    if mask is None:
        return x
    if mask.shape != x.shape[:-1] or not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise ValueError(
            f"key_padding_mask must have shape {tuple(x.shape[:-1])}, one entry for each token, "
            "and be boolean with True for padding, or have floats to add to the scores. It has "
            f"shape {tuple(mask.shape)} and {mask.dtype}."
        )
    return x.masked_fill(_is_padding(mask)[..., None], 0)


def masked_softmax(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    """Weights from scores (heads, ..., queries, keys). A query that sees no key gets zeros."""
    scores = scores.mT  # a CPU takes a softmax over few keys faster if they are not the last axis
    if mask is None and not is_causal:
        return scores.softmax(-2).mT
    hidden = scores.new_full(scores.shape[-2:], is_causal, dtype=torch.bool).tril(-1)
    if mask is not None:
        hidden = hidden | _is_padding(mask)[..., None]
        if mask.is_floating_point():
            scores = scores + mask[..., None].to(scores.dtype)
    # With −∞ the softmax of a query that sees no key would be NaN.
    weights = scores.masked_fill(hidden, torch.finfo(scores.dtype).min).softmax(-2)
    return weights.masked_fill(hidden, 0).mT
