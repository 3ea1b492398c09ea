"""The losses (paper §3.4)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from prrn_jax.metrics.fidelity import Images, mse, ssim
from prrn_jax.model.blocks import Codes
from prrn_jax.train.config import Loss

Distributions = Float[Array, "branches c"]
CropWeights = Float[Array, " b"] | None
PLAIN_RAIN = 0.04  # a change of ten grey levels counts as rain in full


def _mean_over_crops(values: Array, crop_weights: CropWeights) -> Array:
    return values.mean(0) if crop_weights is None else (values.T * crop_weights).T.mean(0)


def reconstruction_loss(
    output: Images, target: Images, settings: Loss, *, rainy: Images, crop_weights: CropWeights = None
) -> Scalar:
    """1 - SSIM (eq. 8). Our optional logarithmic term makes faint rain count as much as heavy rain."""
    loss = 1 - ssim(output, target)
    if settings.log_mse:
        # Both weights make a model bolder where it is unsure: `leftover` since rain is brighter than its ground.
        wet = jnp.minimum(jnp.abs((rainy - target).mean(-1, keepdims=True)) / PLAIN_RAIN, 1)
        boldness: Array | float = 1.0
        if settings.heavy_rain:  # which leaves no doubt that it is there, and would only be darkened too much
            boldness = 1 / (1 + (mse(rainy, target)[..., None, None, None] / settings.heavy_rain**2) ** 2)
        error = jnp.where(output > target, 1 + (settings.leftover - 1) * boldness, 1) * (output - target) ** 2
        error *= 1 + (settings.rain_weight - 1) * boldness * wet
        loss += settings.log_mse * jnp.log1p(error.mean((-3, -2, -1)) / settings.log_mse_floor)
    return _mean_over_crops(loss, crop_weights)


def log_error(output: Images, target: Images, floor: float, crop_weights: CropWeights = None) -> Scalar:
    """The mean logarithm of each crop's squared error, above a floor."""
    return _mean_over_crops(jnp.log(mse(output, target) + floor), crop_weights)


def code_distributions(codes: Codes, crop_weights: CropWeights = None) -> Distributions:
    """Each branch's softmax over channels, averaged over the batch."""
    return _mean_over_crops(jax.nn.softmax(codes), crop_weights)


def alignment_loss(real: Distributions, synthetic: Distributions) -> Scalar:
    """L_DA (eq. 9): KL(real || synthetic), averaged over MIAM's branches."""
    return jnp.sum(real * (jnp.log(real + 1e-12) - jnp.log(synthetic + 1e-12)), axis=-1).mean()


def student_loss(reconstruction: Scalar, alignment: Scalar, settings: Loss) -> Scalar:
    """Eq. 10."""
    return settings.fidelity * reconstruction + settings.alignment * alignment
