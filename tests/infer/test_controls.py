import numpy as np
import pytest
from helpers import photo, photo_model, save
from PIL import Image

import prrn_jax
from prrn_jax.media.images import read_rgb
from prrn_jax.weights import save_weights


@pytest.fixture(scope="module")
def model(weights_file):
    return prrn_jax.load(weights_file)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_strength_and_mask_give_their_share_of_the_change(model, dtype):
    top = np.iinfo(dtype).max if dtype != np.float32 else 1
    image, shares = (photo(0) / 255 * top).astype(dtype), np.linspace(0, 1, 64)[None].repeat(48, 0)
    change, tolerance = model(image) - image.astype(float), 0.51 if top > 1 else 1e-6
    np.testing.assert_array_equal(model(image, strength=0), image)
    np.testing.assert_allclose(model(image, strength=0.3), image + 0.3 * change, atol=tolerance)
    np.testing.assert_allclose(model(image, mask=shares), image + shares[..., None] * change, atol=tolerance)
    np.testing.assert_array_equal(model(image, mask=shares > 0.5, dehaze=1, strength=2)[:, :32], image[:, :32])
    assert np.abs(model(image, strength=2) - image.astype(float)).mean() > 1.2 * np.abs(change).mean()


def test_bad_controls_are_refused(model):
    for options, message in (
        ({"strength": 2.1}, "between 0 and 2"),
        ({"strength": np.nan}, "between"),
        ({"mask": np.ones((64, 48))}, "is 48x64"),
    ):
        with pytest.raises(ValueError, match=message):
            model(photo(0), **options)


def test_the_mask_is_drawn_on_the_upright_picture_and_removed_shows_the_change(prrn, model, weights_file, tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    derain = "derain", save(tmp_path / "a.png", np.rot90(photo(0)), exif=tags), "--weights", weights_file, "-o"
    mask = save(tmp_path / "mask.png", np.arange(48)[:, None].repeat(64, 1) < 20)
    prrn(*derain, tmp_path / "b.png", "--mask", mask, "--removed")
    change = np.abs(model(photo(0)) - photo(0).astype(int))
    np.testing.assert_array_equal(read_rgb(tmp_path / "b.png")[:20], 4 * np.minimum(change[:20], 63))
    assert not read_rgb(tmp_path / "b.png")[20:].any()
    assert (
        "wrong.png is 9x9"
        in prrn(*derain, tmp_path / "c.png", "--mask", save(tmp_path / "wrong.png", photo(0, 9, 9)), status=1).err
    )
    assert "never overwritten" in prrn(*derain, mask, "--mask", mask, "--overwrite", status=1).err


def test_a_dry_photo_is_named_and_copied_unless_more_is_asked(prrn, tmp_path):
    save_weights(tmp_path / "w.safetensors", photo_model(streaks=-9, drops=-9))
    source = save(tmp_path / "a.jpg", photo(0))
    derain = "derain", source, "--weights", tmp_path / "w.safetensors", "-o"
    printed = prrn(*derain, tmp_path / "b.jpg")
    assert ("1 found dry" in printed.out, "a.jpg is dry" in printed.err) == (True, True)
    assert (tmp_path / "b.jpg").read_bytes() == source.read_bytes()
    assert "dry" not in prrn(*derain, tmp_path / "c.png", "--strength=1.3").out
    assert np.abs(read_rgb(tmp_path / "c.png") - read_rgb(source).astype(int)).mean() > 1
