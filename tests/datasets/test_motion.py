import numpy as np

from prrn_jax.datasets.motion import _with_wires, footage


def test_wires_brighten_a_small_part_of_a_photo():
    photo = np.full((96, 128, 3), 0.2, np.float32)
    for seed in range(20):
        wired = _with_wires(photo, 96, np.random.default_rng(seed))
        assert wired.dtype == np.float32
        assert 0.2 - 1e-6 <= wired.min() < wired.max() <= 1
        assert np.median(wired) < 0.25


def test_any_photos_give_footage_that_its_seed_fixes():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        photos = [rng.random((*rng.integers(8, 90, 2), 3), np.float32) for _ in range(3)]
        frames, again = (np.array(footage(photos, 48, 3, np.random.default_rng(seed))) for _ in range(2))
        assert (frames.shape, frames.dtype) == ((3, 48, 48, 3), np.float32)
        assert 0 <= frames.min() <= frames.max() <= 1
        np.testing.assert_array_equal(frames, again)
