"""A quantile regression forest (Meinshausen 2006), held as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesRegressor

from uqlib.distributions import LEVELS, QuantileGrid
from uqlib.distributions.base import Array

from .base import Learner, Rows
from .linear import Line, Ridge

#: The trees grow on at most this many rows.
MOST_ROWS = 20_000
#: The edges of a node's histogram are these quantiles of the target: closer in the tails.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, 65))) / 2


@dataclass
class Trees:
    """All nodes in one list. A row goes down each tree until its node points to itself."""

    line: Line  #: whose centre is one more input, so that a split can cut across the others
    roots: Array
    inputs: Array
    thresholds: Array
    children: Array
    shares: tuple[Array, Array, Array]  #: each node's histogram of targets, as a sparse matrix
    edges: Array

    def ends(self, x: Array) -> Array:
        """The node at which each row stops in each tree, flattened."""
        x = np.column_stack([x, self.line.parts(x)[0].astype(np.float32)])
        ends, starts = np.tile(self.roots, len(x)), np.arange(0, x.size, x.shape[1])
        moving, nodes, starts = np.arange(len(ends)), ends, starts.repeat(len(self.roots))
        while len(moving):
            for _ in range(4):
                above = x.take(starts + self.inputs.take(nodes)) > self.thresholds.take(nodes)
                before, nodes = nodes, self.children.take(2 * nodes + above)
            ends[moving], goes_on = nodes, nodes != before
            moving, nodes, starts = moving[goes_on], nodes[goes_on], starts[goes_on]
        return ends

    def quantiles(self, ends: Array) -> Array:
        trees, levels, bins = len(self.roots), np.array(LEVELS), len(self.edges) - 1
        (shares, places, starts), row = self.shares, np.arange(len(ends) // trees)[:, None]
        first, counts = starts[ends], starts[ends + 1] - starts[ends]
        entries = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        cells = np.repeat(row * (bins + 1), counts.reshape(-1, trees).sum(1)) + places[entries] + 1
        below = np.bincount(cells, shares[entries], row.size * (bins + 1)) / trees
        below = below.reshape(-1, bins + 1).cumsum(1)
        right = np.searchsorted((below + 2 * row).ravel(), levels + 1e-6 + 2 * row) - row * (
            bins + 1
        )
        low, high = below[row, right - 1], below[row, right]
        return (
            self.edges[right - 1] + (levels - low) / (high - low) * np.diff(self.edges)[right - 1]
        )

    def predict(self, x: Array) -> QuantileGrid:
        parts = (x[start : start + 1024] for start in range(0, len(x), 1024))  # to fit the cache
        values = np.concatenate([self.quantiles(self.ends(part)) for part in parts])
        return QuantileGrid(np.array(LEVELS), values, np.zeros_like(values))


def _pruned(whole: Trees, sizes: Array, least: int) -> Trees:
    """The trees without their nodes of fewer rows than ``least``."""
    kept = sizes >= min(least, sizes[0])
    own = np.arange(len(kept))[:, None]
    children = np.where(kept[whole.children], whole.children, own)
    shares = csr_array(whole.shares, (len(kept), len(whole.edges) - 1))
    shares = shares.multiply((children == own).any(1, keepdims=True)).tocsr()[kept]
    shares.eliminate_zeros()  # no row stops at the others
    number = (kept.cumsum() - 1).astype(np.int32)
    arrays = whole.inputs[kept], whole.thresholds[kept], number[children[kept]]
    sparse = shares.data, shares.indices.astype(np.uint8), shares.indptr.astype(np.int32)
    return Trees(whole.line, number[whole.roots], *arrays, sparse, whole.edges)


@dataclass
class Forest(Learner):
    """Extremely randomised trees. Any validation rows choose how small their nodes may be.

    Parameters
    ----------
    trees
        How many.
    """

    trees: int = 30

    def fit(self, rows: Rows, seed: int) -> Trees:
        line, used, weight, centre = Ridge().with_errors(rows, seed, MOST_ROWS)
        x, y = np.column_stack([rows.x[used], centre]).astype(np.float32), rows.y[used]
        settings = {"min_samples_leaf": max(3, len(y) // 3000), "random_state": seed}
        tried = min(max(1, round(0.6 * x.shape[1])), 40 + x.shape[1] // 10)
        forest = ExtraTreesRegressor(self.trees, max_features=tried, **settings).fit(x, y, weight)
        edges = np.quantile(y.astype(float), _EDGES)
        bins = (np.searchsorted(edges, y) - 1).clip(0, len(edges) - 2)
        paths, starts = forest.decision_path(x)
        counts = paths.T @ csr_array((weight, (np.arange(len(y)), bins)), (len(y), len(edges) - 1))
        shares = csr_array(counts).multiply(1 / np.reshape(counts.sum(1), (-1, 1))).tocsr()

        def joined(name: str) -> Any:
            return np.concatenate([getattr(own.tree_, name) for own in forest.estimators_])

        children = np.column_stack([joined("children_left"), joined("children_right")])
        offsets = np.repeat(starts[:-1], np.diff(starts))[:, None]
        children = np.where(children < 0, np.arange(len(children))[:, None], children + offsets)
        splits = joined("feature").clip(0).astype(np.int32), joined("threshold").astype(np.float32)
        sparse = shares.data.astype(np.float32), shares.indices, shares.indptr
        whole = Trees(line, starts[:-1], *splits, children, sparse, edges)
        ways = [_pruned(whole, joined("n_node_samples"), least) for least in (12, 1, 40, 100)]
        if not len(held_out := np.random.default_rng(seed).permutation(rows.split(seed)[1])[:2000]):
            return ways[0]

        def loss(trees: Trees) -> float:
            error = rows.y[held_out, None] - trees.predict(rows.x[held_out]).mu
            return (error * (np.array(LEVELS) - (error < 0))).sum()

        return min(ways, key=loss)
