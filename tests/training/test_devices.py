"""Meta tensors hold no values. So on them a stray CPU tensor fails, and so does any step that
reads a value back, which on a GPU would be a synchronisation."""

import os

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import uqlib
from stand_in_gpu import stand_in_gpu
from uqlib.training.members import Members

X = np.random.default_rng(0).normal(size=(40, 3))
SMALL = {"max_epochs": 2, "hidden_layer_sizes": (8,), "random_state": 0}
MODELS = {
    "evidential quantile": uqlib.EvidentialQuantileRegressor(**SMALL, l2=0.1),
    "evidential": uqlib.EvidentialRegressor(**SMALL),
    "ensemble": uqlib.DeepEnsembleRegressor(**SMALL),
    "dropout": uqlib.MCDropoutRegressor(**SMALL, head="gaussian"),
    "bayesian": uqlib.BayesianRegressor(**SMALL),
    "interval": uqlib.IntervalRegressor(**SMALL),
    "embedded": uqlib.DeepEnsembleRegressor(**SMALL, n_frequencies=2),
    "rba": uqlib.RBARegressor(n_steps=2, n_samples=2, random_state=0),
}


class OneDevice(TorchDispatchMode):
    """Some meta kernels accept a CPU tensor where CUDA's would not; this accepts none."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor) and t.ndim]
        assert len({t.device for t in tensors}) <= 1, f"{function} mixes devices"
        if function is torch.ops.aten._sample_dirichlet.default:  # these two have no meta kernel
            return torch.empty_like(args[0])
        if function is torch.ops.aten._dirichlet_grad.default:
            return torch.empty_like(args[0])
        return function(*args, **(kwargs or {}))


@pytest.fixture(autouse=True)
def fast(monkeypatch):
    """The plain step runs on the stand-in GPU. These tests take the fast one."""
    monkeypatch.setenv("UQLIB_FAST_GPU", "1")


def members_on(device, name):
    network = MODELS[name].set_params(device="cpu").fit(X, X[:, 0]).network_.to(device)
    data = [torch.zeros(40, 3, device=device), torch.zeros(40, device=device)]
    count = getattr(network, "members", 1)
    return Members(network, data, range(count), 16), np.tile(np.arange(40), (count, 1))


@pytest.mark.parametrize("name", MODELS)
def test_an_epoch_stays_on_the_device_and_reads_nothing_back(name):
    members, rows = members_on("meta", name)
    (group,) = members.groups
    with OneDevice():
        assert [total.is_meta for total in members.epoch(group, rows, [0.01] * 3, 0.0)] == [
            True
        ] * 3
        batch = members._batch(torch.tensor(rows).to("meta"))
        for mode in (True, False):
            group.module.train(mode)(*batch).sum().backward()


def test_the_unet_stays_on_the_device():
    body = uqlib.networks.UNet(8, 2, extra_layer=True, batch_norm=True, position=True)
    head = uqlib.networks.EvidentialQuantileHead((0.05, 0.95))
    network = uqlib.networks.HeadedPixels(body, head, flips=True).to("meta")
    data = [torch.zeros(4, 16, 16, 3).byte().to("meta"), torch.zeros(4, 16, 16).to("meta")]
    members = Members(network, data, [0], 2, average=True)
    with OneDevice():
        totals = list(members.epoch(members.groups[0], np.arange(4)[None], [0.01] * 2, 0.0))
    assert [total.is_meta for total in totals] == [True] * 2


def test_the_check_catches_a_stray_tensor():
    members, rows = members_on("meta", "ensemble")
    members.groups[0].module.head.q = torch.rand(19)
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        list(members.epoch(members.groups[0], rows, [0.01], 0.0))


def test_auto_takes_cuda_when_it_is_there(monkeypatch):
    for available, wanted in ((True, "cuda"), (False, "cpu")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda available=available: available)
        assert uqlib.training.resolve_device("auto").type == wanted


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        (uqlib.EvidentialQuantileRegressor(), "cpu"),
        (uqlib.DeepEnsembleRegressor(n_members=50), "cuda"),
        (uqlib.RBARegressor(width=4, rank=4, batch_size=16), "cpu"),
        (uqlib.RBARegressor(), "cuda"),
        (uqlib.GaussianProcessRegressor(), "cpu"),
    ],
    ids=repr,
)
def test_auto_keeps_a_small_fit_on_the_cpu(model, wanted):
    rows = np.random.default_rng(0).normal(size=(200, 8))
    with stand_in_gpu():
        del os.environ["UQLIB_DEVICE"]  # the stand-in restores it
        model.set_params(n_steps=1).fit(rows, rows[:, 0])
        assert next(model.network_.parameters()).device.type == wanted
