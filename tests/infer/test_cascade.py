import cv2
import numpy as np
import pytest
from helpers import photo, photo_model

from prrn_jax.infer import cascade, tiled
from prrn_jax.infer.derainer import Controls, Derainer
from prrn_jax.media.pixels import to_float
from prrn_jax.model.judge import Verdict

RESAMPLER = tiled.InTiles({}, only=True)


def test_tiles_match_the_pure_function_at_every_scale(monkeypatch):
    monkeypatch.setattr(cascade, "LEAST_AREA", 10_000)
    monkeypatch.setattr(cascade, "_DROPS_AREA", 20_000)
    model, image = Derainer(photo_model(streaks=-0.1, drops=2.9, size=1), sides=[64, 640]), to_float(photo(0, 45, 1111))
    result = model(image)
    assert np.abs(result - image).mean() > 0.005
    np.testing.assert_allclose(result, model.apply(image), atol=3e-5)


def test_a_photo_that_is_judged_dry_comes_back_as_it_was():
    image = photo(0, 45, 50).astype(np.uint16) * 250
    np.testing.assert_array_equal(Derainer(photo_model(streaks=-9, drops=-9), sides=[64, 640])(image), image)


def test_the_change_fades_in_as_the_judge_grows_sure(monkeypatch):
    monkeypatch.setattr(cascade, "_STREAKS_DOUBT", (-1e4, 1e4))  # beside which the picture sways the judge by nothing
    image = to_float(photo(0, 45, 50))
    dry, doubtful, wet = (Derainer(photo_model(streaks=logit, drops=-9), sides=[64, 640]) for logit in (-2e4, 0, 2e4))
    change = wet(image) - image
    assert not dry.photo(image, Controls()).had_rain
    assert np.abs(change).mean() > 0.005
    np.testing.assert_allclose(doubtful(image) - image, change / 2, atol=1e-4)
    np.testing.assert_allclose(doubtful.apply(image) - image, change / 2, atol=1e-4)


class Recorded(tiled.InTiles):
    """Judges by a table of (streaks, drops, size) for each width, and notes which networks act at which."""

    def judged(self, picture):
        streaks, drops, size = self.workers["verdicts"][picture[0]]
        return Verdict.of(np.float32([[streaks, drops, 1, 0, size]]))

    def area(self, picture):
        return picture[0] * picture[1]

    def halvings(self, picture):
        return cascade.halvings_for(*picture)

    def reduced(self, picture):
        return picture[0] // 2, picture[1] // 2

    def carried_up(self, fine, before, after):
        return fine

    def changed(self, picture, part, share, steering=None):
        self.workers["acted"] += [(part, picture[0])] if share > 0 else []
        return picture


DRY, FINE, WIDE, DROPS = (-9, -9, 0), (9, -9, -1.3), (9, -9, 0.5), (-9, 9, 0)


@pytest.mark.parametrize(
    ("verdicts", "acted"),
    [
        ({4000: DRY, 2000: DRY, 1000: WIDE, 500: FINE}, [("streaks", 1000)]),
        ({4000: FINE, 2000: FINE, 1000: WIDE, 500: DRY}, [("streaks", 1000), ("streaks", 4000)]),
        ({4000: DRY, 2000: DRY, 1000: DRY, 500: DROPS}, [("drops", 500)]),
        ({4000: DRY, 2000: DROPS, 1000: DRY, 500: DRY}, [("drops", 2000)]),
        ({1600: DROPS, 800: DROPS, 400: DROPS}, [("drops", 800), ("drops", 1600)]),
        ({800: DRY, 400: DROPS}, []),
        ({720: DROPS}, [("drops", 720)]),
        ({512: WIDE}, [("streaks", 512)]),
        ({400: (0.5, 4, 0)}, [("drops", 400), ("streaks", 400)]),
        ({32: (0.5, 4, 0)}, []),
        ({32: FINE}, [("streaks", 32)]),
    ],
)
def test_rain_is_removed_at_the_scale_where_it_lies(verdicts, acted):
    notes = {"verdicts": verdicts, "acted": []}
    cascade.derained((max(verdicts), max(verdicts) * 3 // 4), Recorded(notes, True), ("streaks", "drops", "judge"))
    assert notes["acted"] == acted


@pytest.mark.parametrize("seed", range(4))
def test_a_change_at_half_size_is_carried_up_and_the_grain_stays(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(40, 900, 2)
    dry = (0.4 + rng.normal(0, 0.01, (height, width, 3))).astype(np.float32)
    rain = np.zeros_like(dry)
    rain[:, width // 2] = 1
    rain = cv2.GaussianBlur(rain, (0, 0), 3)
    before, after = RESAMPLER.reduced(dry + rain), RESAMPLER.reduced(dry)
    result = RESAMPLER.carried_up(dry + rain, before, after)
    assert np.abs((result - dry).mean(0)).max() < 0.05 * rain.max()
    np.testing.assert_allclose(result[:, : width // 2 - 18], dry[:, : width // 2 - 18], atol=1e-4)
    assert result[:, width // 2 - 6 : width // 2 + 6].std() > 0.007


def test_reducing_keeps_a_ramp_where_it_was():
    ramp = np.broadcast_to(np.linspace(0, 1, 800, dtype=np.float32)[:, None], (6, 800, 1))
    np.testing.assert_allclose(RESAMPLER.reduced(ramp)[0, 1:-1, 0], ramp[0].reshape(-1, 2).mean(1)[1:-1], atol=1e-6)
