"""Scores summed a batch at a time are those of all the pixels at once."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import uqlib
from uqlib import metrics, networks
from uqlib.training import seeded

shared = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "notebooks/deqr/depth_scores.py"))
)


@pytest.mark.parametrize(("most", "tolerance"), [(10**6, 1e-9), (2000, 2e-4)])
@pytest.mark.parametrize("offset", [0, 1e6], ids=["wide", "nearly constant"])
def test_ause_from_bins_is_the_exact_one(most, tolerance, offset):
    source = np.random.default_rng(0)
    spread = source.lognormal(size=60_000)
    error = spread * np.abs(source.normal(size=60_000))
    ours, best = shared.Ranking(most), shared.Ranking(most)
    for rows in np.split(np.arange(60_000), 12):
        ours.add(error[rows], offset + spread[rows])
        best.add(error[rows], error[rows])
    assert len(ours.bins) <= most
    exact = metrics.ause(error, offset + spread)
    assert ours.area() - best.area() == pytest.approx(exact, abs=tolerance)


def test_batches_change_no_score():
    test = shared.made_up((16, 20), 37)[1]
    with seeded(0):
        head = networks.LaplaceQuantileHead(shared.Q)
        network = networks.HeadedPixels(networks.UNet(4, 4, dropout=0.3), head)
    x, truth = torch.from_numpy(test.photos), test.disparity.ravel()
    row = shared.measure([network], 3, (0.4, 2), test, [x, x[:20], x[:1]])
    whole = uqlib.predict_pixels([network], x, 3).rescaled(0.4, 2)
    band, doubt = whole.interval(0.9), whole.mu_sd[:, 1].reshape(37, 16, 20)
    expected = {
        "tilted_loss": metrics.tilted_loss(truth, band, shared.Q),
        "ald_nll": metrics.ald_nll(truth, whole.mu, whole.sigma, shared.Q),
        "coverage": metrics.picp(truth, band),
        "ause": metrics.ause(truth - band.mean(1), doubt.ravel()),
        "depth_edges": metrics.edge_correlation(doubt, test.disparity),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(row["indoors_maps"][:, 2], doubt[[0, 19]], atol=1e-4)
    assert [len(row[f"{scene}_entropy"]) for scene in ("indoors", "road", "sample")] == [37, 20, 1]
