"""Five Gaussian networks in each peer library. ``speed.py`` runs this in the peers' environment."""

import json
import sys
import time

import numpy as np
import torch
from lightning import Trainer
from lightning_uq_box.models import MLP
from lightning_uq_box.uq_methods import MVERegression
from torch import nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset
from torch_uncertainty.losses import DistributionNLLLoss
from torch_uncertainty.methods import deep_ensembles
from torch_uncertainty.models.mlp import mlp
from torch_uncertainty.routines import RegressionRoutine
from torch_uncertainty.transforms import RepeatTarget


def fit(module, data, epochs):
    # Everything that Lightning can skip is switched off, in the peers' favour.
    off = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    trainer = Trainer(accelerator="cpu", max_epochs=epochs, **dict.fromkeys(off, False))
    trainer.fit(module, DataLoader(data, 64, shuffle=True))


def torch_uncertainty(x, y, epochs):
    network = mlp(8, 1, [128, 128], nn.LeakyReLU(0.2), dropout_rate=0.1, dist_family="normal")
    ensemble = deep_ensembles(network, 5, task="regression", probabilistic=True)
    options = dict(is_ensemble=True, format_batch_fn=RepeatTarget(5))
    options.update(optim_recipe=torch.optim.Adam(ensemble.parameters(), 1e-3))
    routine = RegressionRoutine(ensemble, 1, DistributionNLLLoss(), "normal", **options)
    fit(routine, TensorDataset(x, y), epochs)


def lightning_uq_box(x, y, epochs):
    for _ in range(5):  # its ensembles are made of separately trained networks
        module = MVERegression(MLP(0.1, 8, [128, 128], 2, nn.LeakyReLU(0.2)), burnin_epochs=0)
        fit(module, StackDataset(input=x, target=y[:, None]), epochs)


def main():
    data, epochs = np.load(sys.argv[1]), int(sys.argv[2])
    x, y, best = torch.tensor(data["x"]), torch.tensor(data["y"]), {}
    peers = {"TorchUncertainty": torch_uncertainty, "Lightning-UQ-Box": lightning_uq_box}
    for peer in peers.values():
        peer(x[:128], y[:128], 1)  # imports and first calls are not timed
    for threads in (1, torch.get_num_threads()):
        torch.set_num_threads(threads)
        for name, peer in peers.items():
            start = time.perf_counter()
            peer(x, y, epochs)
            best[name] = min(best.get(name, np.inf), time.perf_counter() - start)
    print(json.dumps(best))


if __name__ == "__main__":
    main()
