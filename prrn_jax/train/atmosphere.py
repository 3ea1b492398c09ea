"""Training the atmosphere network, by itself, on thumbnails of whole photos: from `rain_free` to `clean`."""

from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax

from prrn_jax import progress
from prrn_jax.datasets.loader import Records
from prrn_jax.degrade import RECIPES, Scene
from prrn_jax.degrade.chance import Dice
from prrn_jax.degrade.haze import draw_haze
from prrn_jax.degrade.pipeline import atmosphere as add_atmosphere
from prrn_jax.infer.dehaze import dehazed
from prrn_jax.media import depth as depth_maps
from prrn_jax.media.images import shrink
from prrn_jax.media.pixels import to_float
from prrn_jax.metrics.fidelity import mse
from prrn_jax.model import atmosphere
from prrn_jax.model.functional import Params
from prrn_jax.model.kernels import kernels_for
from prrn_jax.train.soap import scale_by_soap

BATCH = 16
CLEAR_SHARE = 0.3  # of the samples are left as they are, so that clear photos change little
_SIDE = atmosphere.THUMBNAIL
_DEPTHS = 4  # a prior is a guess, so each photo gets several, and none can be learnt by heart


def _pair(key: jax.Array, image: jax.Array, depth: jax.Array) -> jax.Array:
    """A thumbnail under the paper's haze and gamma, or some share of them, without noise."""
    dice = Dice(key, 32)
    haze = draw_haze(dice, RECIPES["paper"].haze)
    clear, light = dice.chance(CLEAR_SHARE), dice.chance(0.4)
    haze = haze._replace(
        density=haze.density * ~clear * jnp.where(light, dice.uniform((0.2, 1.0)), 1),
        luminance_ratio=haze.luminance_ratio * ~clear * dice.chance(0.75),
        relative_noise=jnp.zeros(()),
    )
    return add_atmosphere(Scene.whole(image, depth), haze)[0]


def _thumbnails(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random framings of photos, each of which has its depths as further channels."""
    thumbnails = []
    for index in rng.integers(len(photos), size=BATCH):
        photo = photos[index]
        height, width = (max(1, round(side * rng.uniform(0.6, 1))) for side in photo.shape[:2])
        top, left = rng.integers(np.subtract(photo.shape[:2], (height, width)) + 1)
        colours = rng.permutation(3) if rng.random() < 0.3 else range(3)
        framed = photo[top : top + height, left : left + width, [*colours, 3 + rng.integers(_DEPTHS)]]
        thumbnails.append(cv2.resize(framed[:, :: rng.choice([1, -1])], (_SIDE, _SIDE), interpolation=cv2.INTER_AREA))
    stacked = np.stack(thumbnails)
    return stacked[..., :3], stacked[..., 3]


def train_atmosphere(records: Records, *, steps: int, seed: int = 0) -> Params:
    """Weights from records of `clean_photos`."""
    rng, photos = np.random.default_rng(seed), []
    for index in range(len(records)):
        record = records[index]
        image = shrink(record["clean"], 2 * _SIDE)
        depths = [
            shrink(to_float(record["depth"]), 2 * _SIDE),
            *(depth_maps.prior(image, rng) for _ in range(_DEPTHS - 1)),
        ]
        photos.append(np.dstack([to_float(image), *depths]))
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0),
        scale_by_soap(),
        optax.add_decayed_weights(0.1),
        optax.scale_by_learning_rate(optax.warmup_cosine_decay_schedule(0, 2e-3, steps // 20, steps)),
    )

    @jax.jit
    def step(params: Params, state: Any, count: int, clean: jax.Array, depth: jax.Array) -> tuple[Any, Any, jax.Array]:
        hazy = jax.vmap(_pair)(jax.random.split(jax.random.fold_in(jax.random.key(seed), count), BATCH), clean, depth)

        def error(params: Params) -> jax.Array:  # a thumbnail's finest detail is not grain
            cleared = dehazed(params, hazy, spare_grain=False, kernels=kernels_for(jax.default_backend()))
            return jnp.log(mse(cleared, clean) + 1e-3).mean()

        loss, grads = jax.value_and_grad(error)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    params = atmosphere.blueprint().init(seed)
    state = optimizer.init(params)
    with progress.bar("atmosphere", steps) as advance:
        for count in range(steps):
            params, state, loss = step(params, state, count, *_thumbnails(photos, rng))
            advance(f"loss {loss:.3f}")
    return jax.device_get(params)
