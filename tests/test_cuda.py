"""What only a real GPU can show. ``make gpu-check`` runs these; they need no data."""

import os
import warnings

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch import nn

import uqlib
from uqlib import networks
from uqlib.training import Schedule, seeded, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

X = np.random.default_rng(0).normal(size=(150, 3))
Y = np.sin(X[:, 0]) + 0.3 * np.random.default_rng(1).normal(size=150)
SMALL = {"max_epochs": 8, "hidden_layer_sizes": (16, 16), "batch_size": 32}
NETWORKS = {
    "evidential quantile": uqlib.EvidentialQuantileRegressor(**SMALL, l2=0.1),
    "evidential": uqlib.EvidentialRegressor(**SMALL),
    "ensemble": uqlib.DeepEnsembleRegressor(**SMALL),
    "dropout": uqlib.MCDropoutRegressor(**SMALL, head="gaussian"),
    "bayesian": uqlib.BayesianRegressor(**SMALL, dropout=0.1),
    "interval": uqlib.IntervalRegressor(**SMALL),
    "embedded": uqlib.DeepEnsembleRegressor(**SMALL, n_frequencies=2),
    "rba": uqlib.RBARegressor(n_steps=40, batch_size=32, n_samples=2),
}
MODELS = NETWORKS | {"gp": uqlib.GaussianProcessRegressor(n_steps=5)}


needs_fast = pytest.mark.skipif(
    os.environ.get("UQLIB_FAST_GPU") != "1", reason="needs UQLIB_FAST_GPU=1, as in make gpu-check"
)


def fitted(name, device="cuda", **changes):
    return clone(MODELS[name]).set_params(device=device, random_state=0, **changes).fit(X, Y)


@pytest.mark.parametrize("name", MODELS)
def test_a_cuda_model_loads_on_the_cpu(name, tmp_path):
    (model := fitted(name)).save(tmp_path / "model")
    assert next(model.network_.parameters()).is_cuda
    loaded = uqlib.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_interval(X), model.predict_interval(X), atol=1e-3)


@pytest.mark.parametrize("name", ["evidential quantile", "ensemble", "interval", "embedded"])
def test_without_dropout_training_follows_the_cpu(name):
    cpu, cuda = (fitted(name, device, dropout=0.0) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda.history_.training, cpu.history_.training, rtol=2e-3)
    np.testing.assert_allclose(cuda.predict(X), cpu.predict(X), atol=0.01)


@needs_fast
@pytest.mark.parametrize("name", NETWORKS)
def test_replayed_steps_are_the_plain_ones(name, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    fast, count = fitted(name), len(replays)
    monkeypatch.setenv("UQLIB_FAST_GPU", "0")
    plain = fitted(name)
    assert len(replays) == count > 20
    np.testing.assert_allclose(fast.history_.training, plain.history_.training, rtol=1e-3)
    np.testing.assert_allclose(fast.predict_interval(X), plain.predict_interval(X), atol=5e-3)


@needs_fast
def test_it_trains_without_the_fused_kernel(monkeypatch):
    expected = fitted("ensemble").predict(X)
    monkeypatch.delattr(torch, "_fused_adamw_")
    np.testing.assert_allclose(fitted("ensemble").predict(X), expected, atol=1e-3)


def test_a_member_does_not_depend_on_its_companions_as_they_stop():
    data = torch.tensor(X), torch.tensor(Y)

    def trained(seeds):
        body = networks.StackedMLP((3, 16, 16, 2), seeds, 0.2)
        network = networks.HeadedMLP(body, networks.GaussianHead()).double()
        options = {"validation_rows": range(120, 150), "seeds": seeds, "device": "cuda"}
        history = train(network, data, Schedule(80, 3, 32, 0.01), **options)
        return network.outputs(data[0].cuda()), history.epochs

    together, epochs = trained(range(9))
    assert len(set(epochs)) > 3
    last = epochs.argmax()
    torch.testing.assert_close(trained([last])[0][0], together[last], atol=1e-5, rtol=0)


def test_a_head_of_your_own_runs_its_python_at_every_step():
    calls = []

    class Counting(networks.GaussianHead):
        def loss(self, raw, y):
            calls.append(self.training)
            return super().loss(raw, y)

    fitted("ensemble", head=Counting())
    assert sum(calls) == 8 * 5


@pytest.mark.parametrize("name", NETWORKS)
def test_synchronisations_do_not_grow_with_the_steps(name):
    network, counts = fitted(name).network_, []
    data = torch.tensor(X).float(), torch.tensor(Y).float()
    for passes in (2, 2, 6):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                train(network, data, Schedule(1, batch_size=30, passes=passes), device="cuda")
        finally:
            torch.cuda.set_sync_debug_mode("default")
        counts.append(sum("synchroniz" in str(warning.message) for warning in caught))
    assert 0 < counts[2] <= counts[1] + 2  # the check for divergence takes up to two more chunks


def test_a_checkpoint_resumes(tmp_path):
    class Line(nn.Sequential):
        def forward(self, x, y):
            if self.training and next(fuse, False):
                raise RuntimeError("cut off")
            return (super().forward(x)[:, 0] - y).square().mean()

    def fit(path):
        with seeded(0):
            line = Line(nn.Linear(3, 8), nn.Dropout(0.3), nn.Linear(8, 1)).double()
        options = {"checkpoint": path, "checkpoint_seconds": 0, "device": "cuda"}
        train(line, (torch.tensor(X), torch.tensor(Y)), Schedule(6, batch_size=50), **options)
        return line.state_dict()

    fuse = iter([False] * 7 + [True])
    with pytest.raises(RuntimeError, match="cut off"):
        fit(tmp_path / "run")
    torch.testing.assert_close(fit(tmp_path / "run"), fit(None))
