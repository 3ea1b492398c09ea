import numpy as np
import pytest
from flax import nnx

from prrn_jax.model.network import Network
from prrn_jax.sources.feed import Feed
from prrn_jax.sources.stored import Stored
from prrn_jax.train.config import Loss
from prrn_jax.train.objectives import Teacher
from prrn_jax.train.validation import Validator


class Darken(nnx.Module):
    def __init__(self, *, rngs):
        self.amount = nnx.Param(np.float32(0))

    def __call__(self, images):
        return images - self.amount[...]


def test_validation_scores_the_weights_that_it_is_given():
    record = {"rainy": np.full((16, 16, 3), 120, np.uint8), "clean": np.full((16, 16, 3), 100, np.uint8)}
    feed = Feed([Stored([record], ("rainy", "clean"), 16)], [1], batch_size=4, seed=0)
    validator = Validator(feed, Network("darken", Darken, {}), Teacher(Loss()))
    (half, sheet), (exact, _) = (validator({"amount": np.float32(levels / 255)}) for levels in (10, 20))
    assert (half["val_input_psnr"], half["val_psnr"]) == pytest.approx(20 * np.log10([255 / 20, 255 / 10]), abs=1e-3)
    assert (exact["val_psnr"], exact["val_ssim"]) == pytest.approx((50, 1), abs=1e-3)
    assert [level for level in dict.fromkeys(sheet[:, 8, 0].tolist()) if 100 <= level <= 120] == [120, 110, 100]
