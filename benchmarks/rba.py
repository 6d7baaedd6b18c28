"""RBA's training step beside a plain transformer's, and its time and memory against rows."""

from functools import partial

import torch
from torch import nn

import uqlib
from uqlib import rba
from uqlib.training import Schedule, train

from .common import best_times, report
from .scale import against_rows

STEPS, BATCH = 40, 128


class Transformer(nn.Module):
    """The same tokens, sizes and read-out, on ``nn.TransformerEncoder`` with no dropout."""

    def __init__(self, columns):
        super().__init__()
        layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, "gelu", batch_first=True)
        self.net = nn.Sequential(rba.Tokenizer(range(columns), 32), nn.TransformerEncoder(layer, 2))
        self.net.extend([nn.Flatten(), nn.Linear(32 * columns, 31), nn.GELU(), nn.Linear(31, 1)])

    def forward(self, x, y):
        return nn.functional.mse_loss(self.net(x)[:, 0], y)


def step():
    rows = []
    for columns in (8, 32):
        data = torch.randn(STEPS * BATCH, columns), torch.randn(STEPS * BATCH)
        ours = rba.RBANetwork(rba.Tokenizer(range(columns), 32), kl_scale=1e-6, joint=True)
        epoch = partial(train, data=data, schedule=Schedule(1, None, BATCH, 1e-4), device="cpu")
        seconds = best_times({m: partial(epoch, m) for m in (ours, Transformer(columns))}).values()
        own, plain = (1000 * total / STEPS for total in seconds)
        rows.append([str(columns), f"{own:.1f} ms", f"{plain:.1f} ms", f"{own / plain:.2f}×"])
    header = ["columns", "RBA's step", "`nn.TransformerEncoder`'s", "ratio"]
    report("rba-step", header, rows, "Batches of 128, both through the same loop.")


def scale():
    models = {
        rows: uqlib.RBARegressor(n_steps=rows // BATCH, random_state=0, device="cpu")
        for rows in (20_640, 206_400)
    }
    note = "California and ten times its size, with one step per 128 rows."
    against_rows("rba-scale", models, "california", note)


if __name__ == "__main__":
    step()
    scale()
