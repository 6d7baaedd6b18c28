"""Networks with outputs at every pixel, for the same heads as the MLPs use."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .heads import Head


def with_position(x: Tensor) -> Tensor:
    """``x`` with one more channel, which runs from −1 in the top row to 1 in the bottom row.

    Parameters
    ----------
    x
        Images or features, (n, channels, height, width).
    """
    rows = torch.linspace(-1, 1, x.shape[2], dtype=x.dtype, device=x.device)
    return torch.cat([x, rows[:, None].expand_as(x[:, :1])], 1)


class UNet(nn.Module):
    """DEQR's U-Net: five levels of two 3 × 3 convolutions, with twice the channels at each level.

    It maps 8-bit photos, (n, height, width, 3), to (n, height, width, outputs).

    Parameters
    ----------
    n_outputs
        The number of outputs at each pixel.
    width
        The number of channels in the first level.
    dropout
        The share of whole channels that dropout sets to 0.
    extra_layer
        Whether to end with a second 1 × 1 convolution, as the paper's evidential network does.
    batch_norm
        Whether to use batch normalisation. The paper does not.
    position
        Whether to add a channel that gives each pixel's row. The paper does not.

    Examples
    --------
    >>> sum(weight.numel() for weight in UNet(4).parameters())
    7846756
    """

    def __init__(
        self,
        n_outputs: int,
        width: int = 32,
        dropout: float = 0.1,
        extra_layer: bool = False,
        batch_norm: bool = False,
        position: bool = False,
    ):
        super().__init__()

        def level(inputs: int, outputs: int) -> nn.Sequential:
            layers = nn.Sequential()
            for size in (inputs, outputs):
                layers.append(nn.Conv2d(size, outputs, 3, padding=1, bias=not batch_norm))
                layers.extend([nn.BatchNorm2d(outputs)] if batch_norm else [])
                layers.append(nn.ReLU(inplace=True))
            return layers

        widths = [width * 2**depth for depth in range(5)]
        self.position, self.dropout = position, nn.Dropout2d(dropout)
        self.down = nn.ModuleList(map(level, [3 + position, *widths], widths))
        self.up = nn.ModuleList(level(3 * size, size) for size in reversed(widths[:-1]))
        self.last = nn.Sequential(nn.Linear(width, n_outputs))  # a 1 × 1 convolution
        self.last.extend([nn.Linear(n_outputs, n_outputs)] if extra_layer else [])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, photos: Tensor) -> Tensor:
        if photos.dtype != torch.uint8 or photos.shape[3:] != (3,) or min(photos.shape[1:3]) < 16:
            raise ValueError(
                "UNet takes 8-bit photos of shape (n, height, width, 3), at least 16 pixels a "
                f"side, and got {photos.dtype} of shape {tuple(photos.shape)}."
            )
        x = photos.permute(0, 3, 1, 2).to(self.last[0].weight.dtype) / 255  # type: ignore[arg-type]
        x = with_position(x) if self.position else x
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)  # channels last, in a way that vmap takes
        skips = []
        for level in self.down[:-1]:
            skips.append(level(x))
            x = self.dropout(F.max_pool2d(skips[-1], 2))
        x = self.down[-1](x)
        for level, skip in zip(self.up, reversed(skips)):
            x = level(torch.cat([F.interpolate(self.dropout(x), skip.shape[2:]), skip], 1))
        return self.last(x.permute(0, 2, 3, 1))


class HeadedPixels(nn.Module):
    """A network with outputs at each pixel, and a head. Called on (x, y), it returns the mean loss.

    The first three axes of ``x`` and ``y`` are (images, height, width).

    Parameters
    ----------
    flips
        Whether training mirrors each image from left to right, with probability one half.
    """

    def __init__(self, body: nn.Module, head: Head, flips: bool = False):
        super().__init__()
        self.body, self.head, self.flips = body, head, flips

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        if self.flips and self.training:
            mirrored = torch.rand(len(x), 1, 1, device=x.device) < 0.5
            x, y = x.where(mirrored[..., None], x.flip(2)), y.where(mirrored, y.flip(2))
        raw = self.body(x)
        if raw.shape[:-1] != y.shape:
            raise ValueError(
                f"The network's maps are {tuple(raw.shape[:-1])} and the targets "
                f"{tuple(y.shape)}. Resize the targets to match."
            )
        # Laid out so that each output is contiguous along the pixels, which vectorises the head.
        return self.head.loss(raw.flatten(0, -2).T.contiguous().T, y.flatten()).mean()
