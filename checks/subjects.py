"""Every public loss, head and layer as a small model, for the tests in ``tests/pytorch``.

``python checks/subjects.py RANK FOLDER`` is one of two processes that train them all under
``DistributedDataParallel``.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn.functional import softplus

from uqlib import losses, networks, rba

LEVELS = (0.05, 0.5, 0.999)
WIDTH, TOKENS, SD = 8, 3, 0.1


@dataclass
class Subject:
    """One way to call one public name. ``shapes`` are those of its inputs, for a single row."""

    group: str
    public: Callable
    build: Callable[[], nn.Module | None]
    shapes: tuple[tuple[int, ...], ...]
    call: Callable = lambda layer, *inputs: layer(*inputs)
    variant: str = ""

    @property
    def name(self):
        return f"{self.public.__name__} {self.variant}".strip()

    def model(self, seed=0):
        torch.manual_seed(seed)
        return Model(self.build(), self.call)

    def inputs(self, *rows, seed=0):
        """Sixteenths, which half precision holds exactly, so that only the arithmetic differs."""
        rng = torch.Generator().manual_seed(seed)
        normal = [torch.randn((*rows, *shape), generator=rng) for shape in self.shapes]
        return tuple((16 * values).round() / 16 for values in normal)


class Model(nn.Module):
    """A gain on the first input gives even a loss a weight to train."""

    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call, self.gain = layer, call, nn.Parameter(torch.ones(()))

    def forward(self, x, *others):
        return self.call(self.layer, self.gain * x, *others)


def is_bayesian(model):
    posteriors = (rba.GaussianPosterior, rba.BetaPosterior)
    return any(isinstance(layer, posteriors) for layer in model.modules())


def drawn(model, seed=0, **options):
    return rba.draw(model, seed, **options) if is_bayesian(model) else nullcontext()


def _loss(function, count, *level):
    """Its parameters are exact in half precision too: a centre, then numbers from 1.25 up."""

    def call(_, raw, y):
        centre, *others = raw.unbind(-1)
        return function(y, centre, *(1.25 + other.abs() for other in others), *level)

    return Subject("losses", function, lambda: None, ((count,), ()), call)


def _head(kind, *arguments):
    shapes = (kind(*arguments).n_outputs,), ()
    return Subject(
        "heads", kind, lambda: kind(*arguments), shapes, lambda head, raw, y: head.loss(raw, y)
    )


def _layer(group, kind, arguments, shape, *call, **options):
    return Subject(group, kind, lambda: kind(*arguments, **options), (shape,), *call)


def _moments(layer, x, **masks):
    return torch.cat(layer.moments(x, softplus(x.float()).to(x.dtype) / 8, **masks), -1)


def _residual_moments(layer, x):
    return torch.cat(layer.moments((x, x.abs()), (x.flip(-1), x.abs())), -1)


def _masked(layer, x):
    return layer(x, key_padding_mask=x[..., 0] > 0.5, is_causal=True)


def _joined(layer, x):
    return torch.cat(layer(x), -1)


def _fitted_process():
    process = rba.FeatureProcess(WIDTH, 2)
    if process.weights.is_meta:
        return process
    return process.fit(torch.randn(30, WIDTH), torch.randn(30, 2), torch.ones(30, 2), rounds=1)


def _fitted_scale():
    return rba.GlobalScale(WIDTH).fit(torch.randn(9, WIDTH), torch.ones(9, WIDTH))


def _network():
    tokenizer = rba.Tokenizer([0, 1, 1], WIDTH)
    return rba.RBANetwork(tokenizer, 2, n_blocks=0, rank=4, kl_scale=0.01, joint=True)


def _headed_rba():
    head = networks.EvidentialQuantileHead(LEVELS)
    return rba.HeadedRBA(rba.Tokenizer([0, 1, 1], WIDTH), head, n_blocks=0, rank=4)


def _whitened():
    embedding = networks.WhitenedEmbedding(3, [0, 1], continuous=[2, 0])
    embedding.adapt(torch.randn(50, 3, device="cpu"))
    return embedding


def _headed_mlp():
    head = networks.TiltedHead(LEVELS)
    return networks.HeadedMLP(networks.StackedMLP((3, 8, head.n_outputs), [0, 1]), head)


def _headed_pixels():
    head = networks.EvidentialQuantileHead(LEVELS)
    return networks.HeadedPixels(nn.Linear(2, head.n_outputs), head)


def _on_photos(network, x):
    return network((128 + 16 * x).byte()) * x[..., :1]


_ROW, _SEQUENCE = (WIDTH,), (TOKENS, WIDTH)
_PLAIN_LAYERS = [
    (rba.BayesianLinear, (WIDTH, 4)),
    (rba.BayesianFeedForward, (WIDTH, 4)),
    (rba.BayesianLayerNorm, (WIDTH,)),
]
SUBJECTS = [
    _loss(losses.tilted, 1, 0.999),
    _loss(losses.asymmetric_laplace_nll, 2, 0.05),
    _loss(losses.gaussian_nll, 2),
    _loss(losses.evidential_nll, 4),
    _loss(losses.evidential_regularizer, 3),
    _loss(losses.evidential_quantile_nll, 4, 0.05),
    _loss(losses.evidential_quantile_regularizer, 4, 0.999),
    _head(networks.GaussianHead),
    _head(networks.EvidentialHead),
    _head(networks.TiltedHead, LEVELS),
    _head(networks.LaplaceQuantileHead, LEVELS),
    _head(networks.EvidentialQuantileHead, LEVELS),
    *(_layer("layers", kind, sizes, _ROW, sd=SD) for kind, sizes in _PLAIN_LAYERS),
    *(_layer("layers", *layer, _ROW, _moments, "moments", sd=SD) for layer in _PLAIN_LAYERS),
    _layer("layers", rba.BetaResidual, (), _ROW, lambda layer, x: layer(x, x.flip(-1))),
    _layer("layers", rba.BetaResidual, (), _ROW, _residual_moments, "moments"),
    _layer("layers", rba.BetaPosterior, (), _ROW, lambda weight, x: weight() * x),
    Subject(
        "layers",
        rba.GaussianPosterior,
        lambda: rba.GaussianPosterior(torch.randn(WIDTH), SD),
        (_ROW,),
        lambda weights, x: weights() * x,
    ),
    _layer("layers", rba.Tokenizer, ([0, 1, 1], WIDTH), (3,)),
    _layer("layers", rba.Tokenizer, ([0, 1], WIDTH, 3), (3, 2), Subject.call, "of windows"),
    _layer("layers", rba.VariationalProcess, (WIDTH, 2), _ROW, _joined),
    Subject("layers", rba.FeatureProcess, _fitted_process, (_ROW,), _joined),
    Subject("layers", rba.GlobalScale, _fitted_scale, (_ROW,), lambda scale, x: scale() * x),
    Subject("layers", rba.RBANetwork, _network, ((3,),), lambda net, x: _joined(net.outputs, x)),
    Subject("layers", rba.HeadedRBA, _headed_rba, ((3,),), lambda net, x: net.outputs(x)),
    _layer("attention", rba.RBFAttention, (WIDTH, 2), _SEQUENCE, sd=SD),
    _layer("attention", rba.RBFAttention, (WIDTH, 2), _SEQUENCE, _moments, "moments", sd=SD),
    _layer("attention", rba.ResidualBlock, (WIDTH, 2), _SEQUENCE, _masked, "with masks", sd=SD),
    _layer("stacks", networks.StackedMLP, ((3, 8, 2), [0, 1]), (3,)),
    _layer("stacks", networks.PeriodicEmbedding, (3, [0, 1]), (3,), continuous=[2, 1]),
    Subject("stacks", networks.WhitenedEmbedding, _whitened, ((3,),)),
    Subject("stacks", networks.HeadedMLP, _headed_mlp, ((3,), ())),
    _layer("images", networks.UNet, (2, 1, 0.0), (16, 16, 3), _on_photos, position=True),
    Subject("images", networks.HeadedPixels, _headed_pixels, ((2, 2, 2), (2, 2))),
]


class Together(nn.Module):
    """Several subjects as one model, since compiling or distributing each alone would be slow."""

    def __init__(self, subjects):
        super().__init__()
        self.models = nn.ModuleList(subject.model() for subject in subjects)

    def forward(self, inputs):
        return [model(*given) for model, given in zip(self.models, inputs)]


def objective(outputs, model):
    """A number that depends on every output and, through the KL, on every prior."""
    total = sum(output.float().sin().mean() for output in outputs)
    for layer in model.modules():
        total = total + (layer.kl() if isinstance(layer, rba.VariationalProcess) else 0)
    return total + (1e-3 * rba.kl_divergence(model) if is_bayesian(model) else 0)


def distributed_step(model, rank, step):
    """One process's share of a step. Even steps sample plainly, and odd ones inside a draw."""
    torch.manual_seed(10 * step + rank)
    with drawn(model, None) if step % 2 else nullcontext():
        outputs = model([subject.inputs(4, seed=rank) for subject in SUBJECTS])
    objective(outputs, model).backward()


def _train_as_one_of_two(rank, folder):
    store = distributed.FileStore(str(folder / "store"), 2)
    options = {"rank": rank, "world_size": 2, "timeout": timedelta(minutes=3)}
    distributed.init_process_group("gloo", store=store, **options)
    model = nn.parallel.DistributedDataParallel(Together(SUBJECTS))
    gradients = []
    for step in range(2):
        model.zero_grad()
        distributed_step(model, rank, step)
        gradients.append([weight.grad.clone() for weight in model.parameters()])
    torch.save(gradients, folder / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    _train_as_one_of_two(int(sys.argv[1]), Path(sys.argv[2]))
