"""Fixed filters that the networks share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def box_sum(image: Float[Array, "*b h w c"], reach: int, *, outside: str) -> Float[Array, "*b h w c"]:
    """The sum of the pixels within `reach` rows and columns. `outside` is `jnp.pad`'s mode beyond the picture."""
    for axis in (image.ndim - 3, image.ndim - 2):
        padded = jnp.pad(image, [(reach, reach) if n == axis else (0, 0) for n in range(image.ndim)], outside)
        taps = [jax.lax.slice_in_dim(padded, i, i + image.shape[axis], axis=axis) for i in range(2 * reach + 1)]
        image = sum(taps[1:], taps[0])
    return image


def fine_detail(images: Float[Array, "b h w c"], inside: Bool[Array, "h w"] | None) -> Float[Array, "b h w c"]:
    """Each pixel less the mean of the picture in the 5x5 square around it."""
    weight = (jnp.ones_like(images[0, :, :, 0]) if inside is None else inside.astype(jnp.float32))[None, :, :, None]
    total, count = (box_sum(x, 2, outside="constant") for x in (images * weight, weight))
    return images - total / jnp.maximum(count, 1)
