import itertools

import numpy as np
import pytest
import torch
from torch import nn

from uqlib.networks import GaussianHead, HeadedMLP, StackedMLP
from uqlib.networks.stack import generator
from uqlib.training import DivergenceError, Schedule, fast_products, hardware, train

source = np.random.default_rng(0)
X = torch.tensor(source.normal(size=(150, 3)))
Y = X[:, 0].sin() + 0.3 * torch.tensor(source.normal(size=150))
HELD_OUT = np.arange(120, 150)


def stack(seeds, dropout=0.0):
    return HeadedMLP(StackedMLP((3, 16, 16, 2), seeds, dropout), GaussianHead()).double()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_a_member_follows_the_same_network_in_plain_pytorch(dtype, tolerance):
    network, x, y = stack([3, 4, 5]).to(dtype), X.to(dtype), Y.to(dtype)
    plain = nn.Sequential(
        nn.Linear(3, 16), nn.LeakyReLU(0.2), nn.Linear(16, 16), nn.LeakyReLU(0.2), nn.Linear(16, 2)
    ).to(dtype)
    for layer, (weight, bias) in zip(plain[::2], network.body.layers()):
        layer.load_state_dict({"weight": weight[1].T, "bias": bias[1, 0]})
    optimiser, order = (
        torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1),
        generator(4, "batches"),
    )
    for _ in range(6):
        for rows in torch.tensor(order.permutation(150)).split(32):
            mu, sigma = plain(x[rows]).T
            optimiser.zero_grad()
            normal = torch.distributions.Normal(mu, nn.functional.softplus(sigma) + 1e-6)
            normal.log_prob(y[rows]).mean().neg().backward()
            optimiser.step()
    train(network, (x, y), Schedule(6, None, 32, 0.01, 0.1), seeds=[3, 4, 5], device="cpu")
    torch.testing.assert_close(network.outputs(x)[1], plain(x), atol=tolerance, rtol=0)


def test_a_member_does_not_depend_on_its_companions(monkeypatch):
    # Several groups on two workers, regrouped as members stop.
    monkeypatch.setattr(hardware, "GROUP_WEIGHTS", 1)
    monkeypatch.setattr(hardware, "WORKER_WORK", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    schedule, seeds = Schedule(80, 3, 32, 0.01), list(range(9))
    rows = np.stack([np.random.default_rng(seed).permutation(120)[:90] for seed in seeds])
    together, options = stack(seeds, 0.2), {"validation_rows": HELD_OUT, "device": "cpu"}
    history = train(together, (X, Y), schedule, rows=rows, seeds=seeds, **options)
    assert len(set(history.epochs)) > 3
    for seed in (history.epochs.argmin(), history.epochs.argmax(), 4):
        alone = stack([seed], 0.2)
        history_alone = train(alone, (X, Y), schedule, rows=rows[seed], seeds=[seed], **options)
        assert history_alone.epochs[0] == history.epochs[seed]
        torch.testing.assert_close(alone.outputs(X)[0], together.outputs(X)[seed])


def test_each_member_stops_on_its_own_and_keeps_its_best_weights():
    network = stack(range(5))
    history = train(
        network, (X, Y), Schedule(200, 4, 32, 0.02), validation_rows=HELD_OUT, device="cpu"
    )
    np.testing.assert_array_equal(history.epochs, history.best_epoch + 5)
    kept = network(X[HELD_OUT], Y[HELD_OUT]).detach()
    np.testing.assert_allclose(kept, np.nanmin(history.validation, 1))


def test_a_member_can_keep_the_weights_at_which_it_stopped():
    network, options = stack(range(5), 0.1), {"rows": range(120), "device": "cpu"}
    schedule = Schedule(200, 4, 32, 0.02)
    history = train(
        network, (X, Y), schedule, validation_rows=HELD_OUT, restore_best=False, **options
    )
    np.testing.assert_array_equal(history.epochs, history.best_epoch + 5)
    for seed, epochs in enumerate(history.epochs):
        unwatched = stack([seed], 0.1)
        train(unwatched, (X, Y), Schedule(epochs, None, 32, 0.02), seeds=[seed], **options)
        torch.testing.assert_close(network.outputs(X)[seed], unwatched.outputs(X)[0])


class Line(nn.Module):
    def __init__(self, reduce=True):
        super().__init__()
        self.reduce, self.unused = reduce, nn.Parameter(torch.ones(2))
        self.net = nn.Sequential(nn.Linear(3, 1), nn.Dropout(0.001)).double()

    def forward(self, x, y):
        error = (self.net(x)[:, 0] - y).square()
        return error.mean() if self.reduce else error


def test_any_module_trains_to_least_squares_and_leaves_the_global_generator():
    line = Line()
    state = torch.get_rng_state()
    train(line, (X, Y), Schedule.one_cycle(300, 150, 150, 0.05), device="cpu")
    assert torch.equal(state, torch.get_rng_state())
    solution = np.linalg.lstsq(np.c_[X, np.ones(150)], Y, rcond=None)[0]
    np.testing.assert_allclose(line.net[0].weight.detach()[0], solution[:3], atol=0.01)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="mean over the batch"):
        train(Line(reduce=False), (X, Y), Schedule(1))
    with pytest.raises(ValueError, match="from 0 to 149"):
        train(Line(), (X, Y), Schedule(1), rows=[150])
    with pytest.raises(ValueError, match="'auto', 'cpu' or 'cuda'"):
        train(Line(), (X, Y), Schedule(1), device="gpu")


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_says_what_to_change(rate):
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        train(stack([0]).float(), (X.float(), Y.float()), Schedule(5, learning_rate=rate))


def test_the_progress_bar_is_optional(capsys):
    train(stack([0]), (X, Y), Schedule(3))
    assert not capsys.readouterr().err
    train(stack([0]), (X, Y), Schedule(3), verbose=True)
    assert "3/3" in capsys.readouterr().err


def test_fast_products_lose_no_precision_and_restore_the_setting():
    a = torch.tensor(source.normal(size=(20, 128, 128)))
    with fast_products(), fast_products():
        product = a.float() @ a.float()
    assert (product - a @ a).abs().max() < 2e-4
    assert torch.get_float32_matmul_precision() == "highest"


def test_a_failing_worker_stops_the_others_and_threads_are_restored():
    def failing():
        yield 0
        raise KeyboardInterrupt

    before = torch.get_num_threads()
    assert hardware.in_threads([iter([1, 2]), iter([3])], 2, before + 1) == [2, 3]
    with pytest.raises(KeyboardInterrupt):
        hardware.in_threads([failing(), itertools.count()], 2, 1)
    assert hardware.in_threads([iter([1])], 1, before + 1) == [1]
    assert torch.get_num_threads() == before
