"""What is known of a photo's rain as a whole, and the numbers by which that steers a network."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from einops import reduce
from jaxtyping import Array, Float

Steering = Float[Array, "b 4"]  # all 0 if nothing is known
STEERING_SIZE = 4
USUAL_SIZE = 1.5
_OCTAVES = 4
_VISIBLE = 6 / 255


class Traits(NamedTuple):
    """Of the rain in each picture of a batch."""

    direction: Float[Array, "b 2"]  # cosine and sine of twice the angle from vertical; shorter where streaks cross
    size: Float[Array, " b"]  # in octaves: about 0.5 for streaks one pixel wide, and one more for each doubling


def halved(planes: Float[Array, "b h w"]) -> Float[Array, "b h w"]:
    """The means of 2x2 pixels."""
    even = planes[:, : planes.shape[1] // 2 * 2, : planes.shape[2] // 2 * 2]
    return reduce(even, "b (h 2) (w 2) -> b h w", "mean")


def visible_pixels(rain: Float[Array, "b h w"]) -> Float[Array, " b"]:
    """How many pixels the rain plainly changes. `rain` is a rainy picture's brightness less the dry one's."""
    return (jnp.abs(rain) > _VISIBLE).sum((1, 2))


def traits_of(rain: Float[Array, "b h w"]) -> Traits:
    """Measure them. Faint differences are left out, since compression leaves those everywhere."""
    rain = rain * jnp.minimum(jnp.abs(rain) / _VISIBLE, 1)
    smooth = rain[:, 1:, 1:] + rain[:, :-1, 1:] + rain[:, 1:, :-1] + rain[:, :-1, :-1]
    down, right = smooth[:, 1:] - smooth[:, :-1], smooth[:, :, 1:] - smooth[:, :, :-1]
    down, right = down[:, :, 1:] + down[:, :, :-1], right[:, 1:] + right[:, :-1]
    doubled = jnp.stack([(right**2 - down**2).sum((1, 2)), (2 * right * down).sum((1, 2))], -1)
    direction = doubled / ((right**2 + down**2).sum((1, 2))[:, None] + 1e-9)

    powers = [(rain**2).mean((1, 2))]
    while len(powers) <= _OCTAVES and min(rain.shape[1:]) > 1:
        rain = halved(rain)
        powers.append((rain**2).mean((1, 2)))
    bands = jnp.maximum(-jnp.diff(jnp.stack(powers, -1)), 0)
    return Traits(direction, bands @ jnp.arange(bands.shape[-1]) / (bands.sum(-1) + 1e-12))


def steering_for(traits: Traits) -> Steering:
    """The direction, unless there is hardly any, and the size. NumPy's traits give NumPy's steering."""
    xp = traits.size.__array_namespace__()
    length = xp.sqrt((traits.direction**2).sum(-1, keepdims=True) + 1e-9)
    direction = traits.direction / length * xp.clip(4 * length - 0.6, 0, 1)
    return xp.concat([direction, traits.size[:, None] - USUAL_SIZE, xp.ones_like(length)], axis=-1)


def rough_steering(rain: Float[Array, "b h w"], seeds: Array) -> Steering:
    """For training: the crops' own steering, as roughly as a judge would give it, and at times none.

    A crop with no rain gets that of some other photo's, so that steering never gives away where rain is.
    """

    def numbers(seed: Array) -> Array:
        return jax.random.normal(jax.random.key(seed), (5,))

    turn, resize, other_angle, other_size, known = jax.vmap(numbers)(seeds).T
    own, wet = traits_of(rain), visible_pixels(rain) > 12
    doubled_angle = jnp.where(wet, jnp.arctan2(own.direction[:, 1], own.direction[:, 0]), 0.8 * other_angle)
    length = jnp.where(wet, jnp.linalg.norm(own.direction, axis=-1), 0.6 + 0.2 * turn)
    direction = length[:, None] * jnp.stack([f(doubled_angle + 0.15 * turn) for f in (jnp.cos, jnp.sin)], -1)
    size = jnp.where(wet, own.size, USUAL_SIZE + 0.4 * other_size) + 0.2 * resize
    return steering_for(Traits(direction, size)) * (known > -1.1)[:, None]
