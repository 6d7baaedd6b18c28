"""Residual Bayesian attention, Eq. 34–56. Inputs are (rows, tokens, width); rows never mix."""

import torch
from torch import Tensor, nn

from .feedforward import BayesianFeedForward, BayesianLayerNorm, BayesianLinear, Moments
from .posterior import BetaPosterior, GaussianPosterior


class RBFAttention(nn.Module):
    """Self-attention whose scores are a Gaussian process's kernel (Eq. 41, 42).

    score_ij = σ_f² exp(−‖q_i − k_j‖² / (2ℓ²)) + σ_n² δ_ij. Each head has its own ℓ, σ_f² and σ_n²,
    with log-normal priors and posteriors (Eq. 38–40). A score cannot pass σ_f² + σ_n², so σ_f²
    starts at 4.5: near 1, the softmax could only be almost uniform.

    >>> RBFAttention(width=8, n_heads=2)(torch.zeros(5, 3, 8)).shape
    torch.Size([5, 3, 8])
    """

    def __init__(self, width: int, n_heads: int, sd: float = 0.003):
        super().__init__()
        if width % n_heads:
            raise ValueError(f"width ({width}) must be a multiple of n_heads ({n_heads}).")
        self.n_heads = n_heads
        self.project = BayesianLinear(width, 3 * width, sd)  # Q, K and V (Eq. 34–36)
        self.output = BayesianLinear(width, width, sd)  # Eq. 37
        start = torch.tensor([(width / n_heads) ** 0.5, 4.5, 0.1]).log()[:, None].repeat(1, n_heads)
        self.log_kernel = GaussianPosterior(start, sd, prior_mean=start, prior_sd=1.0)

    def _by_head(self, projected: Tensor) -> tuple[Tensor, ...]:
        parts = projected.view(*projected.shape[:2], 3, self.n_heads, -1)
        return parts.permute(2, 3, 0, 1, 4).contiguous().unbind()

    def attend(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, (heads, rows, tokens, tokens) by Eq. 43, and the values that they mix."""
        q, k, v = self._by_head(self.project(x))
        length, signal, noise = self.log_kernel().exp()[..., None, None, None].unbind()
        half_q, half_k = (0.5 * (part * part).sum(-1) for part in (q, k))
        closeness = q @ k.mT - half_q[..., None] - half_k[..., None, :]
        own = noise * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
        scores = torch.addcmul(own, signal, torch.exp(closeness / length.square()))
        return scores.softmax(-1), v

    def moments(self, mean: Tensor, variance: Tensor) -> Moments:
        """The delta method, with every score and value taken as independent (our choice)."""
        (q, k, v), (var_q, var_k, var_v) = map(self._by_head, self.project.moments(mean, variance))
        logs = self.log_kernel.mean.exp(), self.log_kernel.variance
        (length, signal, noise), doubts = (own[..., None, None, None] for own in logs)
        apart = ((q[..., None, :] - k[..., None, :, :]) / length[..., None]).square()
        kernel = signal * torch.exp(-apart.sum(-1) / 2)
        own = noise * torch.eye(mean.shape[1], dtype=mean.dtype, device=mean.device)
        moved = (apart * (var_q[..., None, :] + var_k[..., None, :, :])).sum(-1) / length.square()
        moved = moved + apart.sum(-1).square() * doubts[0] + doubts[1]
        weights, var_scores = (kernel + own).softmax(-1), kernel**2 * moved + own**2 * doubts[2]
        mixed, pull = weights @ v, weights.square() * var_scores  # Σ_j pull_ij (v_j − mixed_i)²
        spread = pull @ v.square() - 2 * mixed * (pull @ v) + mixed**2 * pull.sum(-1, keepdim=True)
        both = mixed, weights.square() @ var_v + spread.clamp_min(0)
        return self.output.moments(*(own.permute(1, 2, 0, 3).reshape(mean.shape) for own in both))

    def forward(self, x: Tensor) -> Tensor:
        weights, v = self.attend(x)
        return self.output((weights @ v).permute(1, 2, 0, 3).reshape(x.shape))  # Eq. 44, 45


class BetaResidual(nn.Module):
    """x + a · f, where the weight a has a Beta posterior (Eq. 46, 47, 50)."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = BetaPosterior()

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:
        return torch.addcmul(x, self.weight(), branch)

    def moments(self, skip: Moments, branch: Moments) -> Moments:
        """Var x + E[a²] Var f + Var a · E[f]² (Eq. 52), which leaves out 2 E[a] Cov(x, f)."""
        a = self.weight.distribution
        added = (a.variance + a.mean.square()) * branch[1] + a.variance * branch[0].square()
        return skip[0] + a.mean * branch[0], skip[1] + added


class _Sublayer(nn.Module):
    def __init__(self, branch: RBFAttention | BayesianFeedForward, width: int, sd: float):
        super().__init__()
        self.branch, self.residual, self.norm = branch, BetaResidual(), BayesianLayerNorm(width, sd)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.residual(x, self.branch(x)))

    def moments(self, *skip: Tensor) -> Moments:
        return self.norm.moments(*self.residual.moments(skip, self.branch.moments(*skip)))  # type: ignore[arg-type]


class ResidualBlock(nn.Sequential):
    """x ← LayerNorm(x + a · branch(x)), for attention and then feed-forward (Eq. 48–50).

    Either branch can be left out. The feed-forward layer has twice ``width`` hidden units.
    """

    def __init__(
        self,
        width: int,
        n_heads: int,
        attention: bool = True,
        feedforward: bool = True,
        sd: float = 0.003,
    ):
        super().__init__()
        if attention:
            self.attention = _Sublayer(RBFAttention(width, n_heads, sd), width, sd)
        if feedforward:
            self.feedforward = _Sublayer(BayesianFeedForward(width, 2 * width, sd=sd), width, sd)

    def moments(self, mean: Tensor, variance: Tensor) -> Moments:
        """The mean and variance of the output, without sampling (Eq. 24–26, 52)."""
        for layer in self:
            mean, variance = layer.moments(mean, variance)  # type: ignore[operator]
        return mean, variance
