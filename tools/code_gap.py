"""How far apart a network's codes of real and of synthetic rain lie, on crops that it was not trained on."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from prrn_jax.media.images import read_rgb
from prrn_jax.sources.crops import crop_together
from prrn_jax.sources.mixture import open_feeds
from prrn_jax.train import losses
from prrn_jax.train.config import Config
from prrn_jax.weights import STREAKS, load_weights

_CROPS = 512  # of each kind


def held_out_crops(config: Config, real: Sequence[Path]) -> np.ndarray:
    """Crops of these real photos, and of the run's validation photos under its rain: (2, crops, side, side, 3)."""
    rng, photos = np.random.default_rng(0), [read_rgb(path) for path in real[:_CROPS]]
    crops = [crop_together([photos[n % len(photos)]], config.data.crop, rng, turns=False)[0] for n in range(_CROPS)]
    feed = open_feeds(config.data, config.rain, batch_size=1, seed=0).validation
    finish = jax.jit(feed.finish)
    synthetic = np.concatenate([finish(loaded).input for loaded in feed.batches(range(_CROPS // feed.batch_size))])
    return np.stack([np.array(crops) / np.float32(255), synthetic])


def code_gap(run: Path, crops: np.ndarray) -> dict[str, float]:
    """Eq. 9, and the distance of the mean codes in units of their spread, which shrinking the codes does not lower."""
    weights = load_weights(run)
    network, params = weights.network(STREAKS), weights.parts[STREAKS].params
    codes_of = jax.jit(lambda images: network(params, images).codes)
    real, synthetic = (np.concatenate([codes_of(part) for part in np.split(kind, _CROPS // 32)]) for kind in crops)
    spread = (real.var(0) + synthetic.var(0)).sum() / 2
    return {
        "alignment": float(losses.alignment_loss(*map(losses.code_distributions, (real, synthetic)))),  # type: ignore[arg-type]
        "distance": float(np.sqrt(np.square(real.mean(0) - synthetic.mean(0)).sum() / spread)),
    }
