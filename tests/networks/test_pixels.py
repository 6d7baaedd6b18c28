import numpy as np
import pytest
import torch

import uqlib
from uqlib import networks, runs
from uqlib.training import Schedule, seeded, train

Q = (0.05, 0.95)
PHOTOS = torch.randint(256, (6, 16, 20, 3), generator=torch.Generator().manual_seed(0)).byte()


def small(seed, **options):
    with seeded(seed):
        body = networks.UNet(4, width=2, batch_norm=True, position=True, **options)
    return networks.HeadedPixels(body, networks.LaplaceQuantileHead(Q), flips=True)


def test_parameter_counts_are_table_4s():
    claimed = runs.reported("deqr", "Table 4").query("metric == 'parameters'")
    with torch.device("meta"):
        plain, evidential = networks.UNet(4), networks.UNet(8, extra_layer=True)
    one, other = (sum(w.numel() for w in network.parameters()) for network in (plain, evidential))
    assert dict(zip(claimed.method, claimed.value)) == {
        "dropout": one,
        "ensemble": 5 * one,
        "evidential_quantile": other,
    }


def test_photos_and_targets_are_mirrored_together():
    y = torch.rand(50, 4, 6)
    exact = torch.stack([y, y, torch.zeros_like(y), torch.zeros_like(y)], -1)
    head = networks.LaplaceQuantileHead(Q)
    model = networks.HeadedPixels(torch.nn.Identity(), head, flips=True).train()
    seen = []
    model.body.register_forward_hook(lambda _, inputs, output: seen.append(output[..., 0]))
    with seeded(0):
        torch.testing.assert_close(model(exact, y), head.loss(exact, y).mean())
    model.eval()(exact, y)
    mirrored, same = ((seen[0] == maps).flatten(1).all(1) for maps in (y.flip(2), y))
    assert (mirrored != same).all() and 15 < mirrored.sum() < 35 and torch.equal(seen[1], y)


def test_it_learns_a_band_from_the_row_position():
    noise = torch.randn(48, 16, 20, generator=torch.Generator().manual_seed(0))
    y = torch.linspace(-1, 1, 16)[:, None] + 0.2 * noise
    x, model = PHOTOS.repeat(8, 1, 1, 1), small(0, dropout=0)
    train(model, (x, y), Schedule(15, None, 8, 0.05, shape="one_cycle"))
    band = uqlib.predict_pixels([model], x).interval(0.9)
    assert 0.8 < uqlib.metrics.picp(y.ravel(), band) < 0.97 and np.diff(band).mean() < 1.3


def test_an_ensemble_and_dropout_passes():
    members = [small(0).eval(), small(1).eval()]
    each = np.stack([m.body(PHOTOS).detach().numpy().reshape(-1, 4)[:, :2] for m in members])
    together = uqlib.predict_pixels(members, PHOTOS)
    np.testing.assert_allclose(
        [together.mu, together.mu_sd], [each.mean(0), each.std(0)], atol=1e-5
    )
    before = {name: value.clone() for name, value in members[0].state_dict().items()}
    first, second = (uqlib.predict_pixels(members[:1], PHOTOS, passes=3) for _ in range(2))
    assert first.mu_sd.max() > 0 and np.array_equal(first.mu, second.mu)
    torch.testing.assert_close(members[0].state_dict(), before)
    assert not any(layer.training for layer in members[0].modules())
    with pytest.raises(ValueError, match="no dropout"):
        uqlib.predict_pixels([small(0, dropout=0)], PHOTOS, passes=3)


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="8-bit"):
        small(0).body(PHOTOS / 255)
    with pytest.raises(ValueError, match="Resize the targets"):
        small(0)(PHOTOS, torch.zeros(6, 20, 16))


def test_an_encoder_from_a_folder_keeps_patches_in_place(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=8, num_hidden_layers=2, num_attention_heads=2, image_size=28)
    config.layerscale_value = 0.0  # so that no patch hears of another
    Dinov2Model(config).save_pretrained(tmp_path)
    encoder, photos = networks.FrozenEncoder(tmp_path), torch.zeros(2, 28, 42, 3).byte()
    photos[1, :14, 28:] = 255
    plain, marked = encoder(photos)
    assert plain.shape == (2, 3, 16)
    assert (plain != marked).any(-1).nonzero().tolist() == [[0, 2]]
    with pytest.raises(ValueError, match="multiples of 14"):
        encoder(PHOTOS)
