import collections
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import photo, save

from prrn_jax.datasets import CleanPhotos, RainPairs
from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.sources.feed import Feed
from prrn_jax.sources.mixture import open_feeds
from prrn_jax.sources.rendered import FreshRain
from prrn_jax.sources.settings import Data, Ingredient
from prrn_jax.sources.stored import Stored
from prrn_jax.sources.thumbnails import CLEAR_SHARE


def greys(levels):
    """A source whose crops tell which record they are from."""
    return Stored([{"rainy": np.full((16, 16, 3), level, np.uint8)} for level in levels], ("rainy",), 16)


def test_pairs_stay_aligned_through_augmentation(tmp_path):
    for n in range(4):
        save(tmp_path / f"rain/{n}.png", photo(n, 20, 40) // 2 + 9)
        save(tmp_path / f"norain/{n}.png", photo(n, 20, 40) // 2)
    feed = Feed([Stored(RainPairs(folder=tmp_path).records("train"), ("rainy", "target"), 32, True)], [1], 4, seed=0)
    for loaded in feed.batches(range(5)):
        batch = feed.finish(loaded)
        np.testing.assert_allclose(batch.input - batch.target, 9 / 255, atol=1e-6)


@pytest.mark.parametrize("reuse", [1, 3])
def test_a_sample_depends_only_on_seed_step_and_slot(photos, reuse):
    fresh = FreshRain(CleanPhotos(clean_dir=photos).records("train"), RECIPES["wide"], "rain_free", 16)
    feed = Feed([fresh, greys(range(9))], [0.7, 0.3], batch_size=4, seed=3, reuse=reuse, real=greys(range(5)))
    whole, (part,) = list(feed.batches(range(6))), feed.batches(range(5, 6), range(2, 4))
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a[2:], b), whole[5], part)
    assert len({seed for loaded in whole for seed in loaded.seed}) == 24


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("one_by_one", [True, False])
def test_a_mixture_keeps_its_shares_and_goes_through_each_source_evenly(seed, one_by_one):
    shares = np.random.default_rng(seed).uniform(0.1, 1, 3)
    feed = Feed([greys(range(start, start + 7)) for start in (10, 20, 30)], shares.tolist(), batch_size=50, seed=seed)
    finish = jax.jit(lambda loaded: feed.finish(loaded, one_by_one=one_by_one).input[:, 0, 0, 0] * 255)
    counts = np.bincount(
        np.rint([finish(loaded) for loaded in feed.batches(range(6))]).astype(int).ravel(), minlength=40
    )
    by_source = counts[10:].reshape(3, 10)[:, :7]
    assert by_source.sum() == 300
    np.testing.assert_allclose(by_source.sum(1) / 300, shares / shares.sum(), atol=0.01)
    assert np.ptp(by_source, axis=1).max() <= 1


@pytest.mark.parametrize("threads", [1, 16])
def test_no_number_of_threads_decodes_a_record_twice_for_one_visit(threads):
    reads = collections.Counter()

    class Records:
        def __len__(self):
            return 1000

        def __getitem__(self, index):
            reads[index] += 1
            return {"rainy": np.zeros((16, 16, 3), np.uint8)}

    feed = Feed([Stored(Records(), ("rainy",), 16)], [1], batch_size=16, seed=0, reuse=8)
    assert len(list(feed.batches(range(80), threads=threads))) == 80
    assert set(reads.values()) == {1}
    assert len(reads) <= 16 * (80 // 8 + 1)


def test_crops_that_fill_a_batch_up_count_for_nothing():
    feed = Feed([greys(range(20))], [1], batch_size=6, seed=0, reuse=2)
    filled = replace(feed, total_slots=8).batches(range(5), range(8))
    for plain, loaded in zip(feed.batches(range(5)), filled, strict=True):
        np.testing.assert_array_equal(loaded.cuts[0][:6], plain.cuts[0])
        np.testing.assert_allclose(feed.finish(loaded).weight, [8 / 6] * 6 + [0] * 2)


def test_a_share_of_zero_leaves_a_folder_out(photos):
    def opened(share):
        ingredients = Ingredient("clean", str(photos), share), Ingredient("pairs", "absent", 0)
        return open_feeds(Data(ingredients, fresh=True), RECIPES["wide"], batch_size=2, seed=0)

    assert [name.split("/")[0] for name in opened(0.2).data_sets] == ["clean_photos"]
    with pytest.raises(UserError, match="share is 0"):
        opened(0)


def test_some_thumbnails_are_clear_and_the_rest_hazy(photos):
    data = Data((Ingredient("thumbnails", str(photos)),), crop=32)
    feed = open_feeds(data, RECIPES["paper"], batch_size=200, seed=0).train
    batch = jax.jit(feed.finish)(next(feed.batches(range(1))))
    change = np.abs(batch.input - batch.target).mean((1, 2, 3))
    assert (change < 1e-5).mean() == pytest.approx(CLEAR_SHARE, abs=0.08)
    assert np.median(change[change > 1e-5]) > 0.04
