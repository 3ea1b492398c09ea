import numpy as np
import pytest
from helpers import photo, rainy_clip, save, save_clip

from prrn_jax.lift.ground import ground_of
from prrn_jax.lift.rain import rain_layer, without_rain
from prrn_jax.media.images import read_picture
from prrn_jax.media.pairing import list_pairs


@pytest.mark.parametrize("pan", [0, 3], ids=["still", "moving"])
def test_the_rain_goes_and_the_rest_stays(pan):
    rainy, dry = rainy_clip(pan)
    target = without_rain(rainy[6], ground_of(rainy, 6))
    assert np.square(target - dry[6].astype(float)).sum() < 0.15 * np.square(rainy[6] - dry[6].astype(float)).sum()
    assert (target == rainy[6]).mean() > 0.6


def test_a_layer_is_the_rains_opacity():
    ground = np.full((2, 2, 3), 80, np.uint8)
    assert rain_layer(ground + 50, ground).tolist() == [[64, 64]] * 2  # 50 / (280 - 80)
    assert not rain_layer(ground - 50, ground).any()


def test_the_command_writes_pairs_layers_and_a_sheet_and_names_useless_clips(prrn, tmp_path):
    rainy, dry = rainy_clip(pan=2)
    for name, frames in (("a/wet", rainy), ("b/wet", rainy[::-1]), ("dry", dry)):
        save_clip(tmp_path / "clips" / name, frames)
    printed = prrn("lift", tmp_path / "clips", "-o", tmp_path / "out", "--frames", 3)
    assert "2 of 3 clips" in printed.out
    assert "dry has no usable rain" in printed.err
    assert len(list_pairs(tmp_path / "out")) == len(list(tmp_path.glob("out/layers/*/*.png"))) == 6
    assert read_picture(tmp_path / "out/sheet.png").pixels.shape[1] > 6 * 160
    assert "Already there" in prrn("lift", tmp_path / "clips", "-o", tmp_path / "out", status=1).err


def test_what_is_no_rainy_clip_is_refused(prrn, tmp_path):
    noise = np.random.default_rng(0).integers(60, 90, (9, 64, 64, 3), np.uint8)
    save_clip(tmp_path / "noise", noise)
    save_clip(tmp_path / "mixed", [photo(n, 40 + n) for n in range(8)])
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    for name, message in (("noise", "no usable rain"), ("mixed", "differ in size"), ("none", "does not exist")):
        assert message in prrn("lift", tmp_path / name, "-o", tmp_path / "out", status=1).err
    assert "broken.mp4" in prrn("lift", tmp_path / "broken.mp4", "-o", tmp_path / "out", status=1).err
    save(tmp_path / "few/1.png", photo(0))
    assert "holds no clips" in prrn("lift", tmp_path / "few", "-o", tmp_path / "out", status=1).err
    assert not list(tmp_path.glob("out/[!.]*"))
