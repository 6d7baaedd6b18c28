import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from uqlib import networks
from uqlib.networks import HeadedMLP, Noise, StackedMLP

Q = (0.05, 0.5, 0.95)
HEADS = [
    networks.GaussianHead(),
    networks.LaplaceQuantileHead(Q),
    networks.EvidentialHead(),
    networks.EvidentialQuantileHead(Q),
]
every_head = pytest.mark.parametrize("head", HEADS, ids=lambda head: type(head).__name__)


@every_head
@pytest.mark.parametrize(
    ("dropout", "activation"), [(0.3, "leaky_relu"), (0, "leaky_relu"), (0, "gelu")]
)
def test_the_written_out_gradients_are_autograds(head, dropout, activation):
    def build():
        embedding = networks.PeriodicEmbedding(3, range(4), count=2)
        body = StackedMLP((15, 7, 9, head.n_outputs), range(4), dropout, activation)
        return HeadedMLP(body, head, l2=0.01, embedding=embedding).double()

    x = torch.tensor(np.random.default_rng(0).normal(size=(4, 11, 4)))
    loss, gradients = build().differentiator()(x[..., :3], x[..., 3].contiguous())
    network = build()
    expected = network(x[..., :3], x[..., 3])
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        gradients, torch.autograd.grad(expected.sum(), list(network.parameters()))
    )


@every_head
def test_heads_stay_finite_for_extreme_outputs(head):
    corners = torch.tensor(list(itertools.product([-200.0, -100, 0, 100], repeat=4)))
    raw = corners.repeat_interleave(max(1, head.n_outputs // 4), 1)[:, : head.n_outputs]
    raw = raw.repeat(1, 2)[:, : head.n_outputs].clone().requires_grad_()
    loss = head.loss(raw, torch.ones(len(raw)))
    assert loss.isfinite().all() and torch.autograd.grad(loss.sum(), raw)[0].isfinite().all()
    predicted = head.distribution(raw)
    assert np.isfinite(predicted.uncertainty).all() and np.isfinite(predicted.interval(0.9)).all()


@every_head
def test_a_head_works_after_a_plain_layer(head):
    torch.manual_seed(0)
    x, layer = torch.rand(2000, 1), torch.nn.Linear(1, head.n_outputs)
    y, optimiser = 2 * x[:, 0] + 0.3 * torch.randn(2000), torch.optim.Adam(layer.parameters(), 0.03)
    for _ in range(400):
        optimiser.zero_grad()
        head.loss(layer(x), y).mean().backward()
        optimiser.step()
    assert np.abs(head.distribution(layer(x)).prediction - 2 * x[:, 0].numpy()).mean() < 0.1


@pytest.mark.parametrize("path", ["host", "device"])
def test_masks_have_their_rate_and_are_independent_along_every_axis(path):
    noise, shape = Noise(range(6)), (6, 50, 33)

    def mask():
        if path == "host":
            return noise.fill(torch.empty(shape), 0.1)
        return (noise.on_device(50 * 33, torch.device("cpu")) >= 6554 - 2**15).view(shape).float()

    masks = torch.stack([mask() for _ in range(40)]).numpy()  # steps, members, rows, units
    assert stats.binomtest(int((masks == 0).sum()), masks.size, 0.1).pvalue > 0.001
    for axis, lag in itertools.product(range(4), (1, 2, 4)):
        correlation = np.corrcoef(masks.ravel(), np.roll(masks, lag, axis).ravel())[0, 1]
        assert abs(correlation) < 4 / np.sqrt(masks.size)


def test_thinned_networks_are_distributed_as_dropout():
    body, x = StackedMLP((2, 16, 16, 1), [0], dropout=0.3), torch.ones(1, 2)
    with torch.no_grad():
        thinned, dropped = body.thinned(range(1500))(x), body(x.expand(1500, 2))
    assert stats.ks_2samp(thinned.ravel(), dropped.ravel()).pvalue > 0.01
