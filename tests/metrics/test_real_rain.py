import numpy as np
import pytest
from helpers import rainy_clip

from prrn_jax.metrics.real_rain import clip_scores, masked_scores


@pytest.mark.parametrize("share", [0, 0.5, 1, 1.5])
def test_both_measures_see_how_much_rain_went_and_give_nothing_for_too_much(share):
    rainy, dry = rainy_clip(pan=1, count=9, streaks=5)
    rainy, dry = ([frame // 2 + 40 for frame in frames] for frames in (rainy, dry))
    outputs = [(1 - share) * wet + share * clean.astype(float) for wet, clean in zip(rainy, dry, strict=True)]
    scores = clip_scores(rainy, outputs.__getitem__)
    assert (scores["removed"], scores["rain_removed"]) == pytest.approx((1 - abs(1 - share), share), abs=0.07)
    assert scores["dry_psnr"] == 50
    assert scores["darkening"] < 0.05
    masked = masked_scores(rainy[0], outputs[0], (rainy[0] != dry[0]).any(-1))
    assert (masked["streaks_removed"], masked["elsewhere"]) == pytest.approx((1 - abs(1 - share), 50), abs=0.03)


def test_a_change_to_dry_pixels_is_measured():
    rainy, dry = rainy_clip(count=7)
    assert clip_scores(rainy, lambda n: rainy[n] + 2)["dry_psnr"] == pytest.approx(20 * np.log10(255 / 2), abs=0.01)
    elsewhere = masked_scores(rainy[0], rainy[0] + 2, (rainy[0] != dry[0]).any(-1))["elsewhere"]
    assert elsewhere == pytest.approx(20 * np.log10(255 / 2 * 255 / 219), abs=0.01)
