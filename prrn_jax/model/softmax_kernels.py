"""Softmax attention within windows, in the form that suits the device."""

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float, Int

from prrn_jax.model.kernels import PLAIN, Kernels, kept

REGIONS = 5
FUSED_INPUT = "fused attention"  # marks, in a traced network, what cuDNN is given
CUDNN_WINDOWS = 2**16  # from this many on, cuDNN's kernel fails
_CACHE_FLOATS = 2**16  # logits that stay in a CPU core's own cache
_APART = -1e9  # the logit of two positions in different regions


def _at_once(qkv: Array, bias: Array, region: Array | None) -> Array:
    query, key, value = jnp.moveaxis(qkv, -4, 0)
    logits = jnp.einsum("...qd,...kd->...qk", query * query.shape[-1] ** -0.5, key).astype(jnp.float32) + bias
    if region is not None:
        logits = jnp.where(region[..., None, :, None] == region[..., None, None, :], logits, _APART)
    numerators = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    return ((numerators.astype(value.dtype) @ value) / numerators.sum(-1, keepdims=True)).astype(value.dtype)


def _logits(query: Array, key: Array, bias: Array, region: Array | None) -> Array:
    """The regions are masked by further channels of the product, which a CPU does faster than a pass of its own."""
    query = query * query.shape[-1] ** -0.5
    if region is not None:
        member = jnp.broadcast_to(jax.nn.one_hot(region, REGIONS)[:, None], (*query.shape[:-1], REGIONS))
        query, key = jnp.concatenate([query, member], -1), jnp.concatenate([key, (1 - member) * _APART], -1)
    # Here and below: a CPU multiplies small matrices several times faster if neither is transposed on the way.
    return kept(query @ kept(key.mT)) + bias


@jax.jit
def _forward(qkv: Array, bias: Array, region: Array | None) -> tuple[Array, tuple]:
    def attend_piece(piece: tuple[Array, Array | None]) -> tuple[Array, Array]:
        query, key, value = jnp.moveaxis(piece[0], -4, 0)
        logits = _logits(query, key, bias, piece[1])
        peak = logits.max(-1, keepdims=True)
        numerators = jnp.exp(logits - peak)
        denominators = numerators.sum(-1, keepdims=True)
        return numerators @ value / denominators, peak + jnp.log(denominators)

    output, log_sums = jax.lax.map(attend_piece, (qkv, region))
    return output, (bias, (qkv, region, output, log_sums))


@jax.jit
def _backward(saved: tuple, cotangent: Array) -> tuple[Array, Array, None]:
    bias, pieces = saved

    def add_piece(bias_gradient: Array, piece: tuple) -> tuple[Array, Array]:
        qkv, region, output, log_sums, output_gradient = piece
        query, key, value = jnp.moveaxis(qkv, -4, 0)
        shares = jnp.exp(_logits(query, key, bias, region) - log_sums)
        share_gradient = kept(output_gradient @ kept(value.mT))
        logit_gradient = shares * (share_gradient - (output_gradient * output).sum(-1, keepdims=True))
        scale = query.shape[-1] ** -0.5
        gradients = [
            logit_gradient @ key * scale,
            kept(kept(query.mT) @ logit_gradient).mT * scale,
            kept(kept(output_gradient.mT) @ shares).mT,
        ]
        return bias_gradient + logit_gradient.sum(0), jnp.stack(gradients, axis=-4)

    bias_gradient, qkv_gradient = jax.lax.scan(add_piece, jnp.zeros_like(bias), (*pieces, cotangent))
    return qkv_gradient, bias_gradient, None


@jax.custom_vjp
def _in_pieces(qkv: Array, bias: Array, region: Array | None) -> Array:
    """A few windows at a time, along the first axis. The logits are never stored: the gradient computes them again."""
    return _forward(qkv, bias, region)[0]


_in_pieces.defvjp(_forward, _backward)


def attend(
    qkv: Float[Array, "b windows 3 heads n d"],
    bias: Float[Array, "heads n n"],
    region: Int[Array, "windows n"] | None,
    kernels: Kernels = PLAIN,
) -> Float[Array, "b windows heads n d"]:
    """A position attends to those of its window with the same `region`, a number below `REGIONS`."""
    batch, windows, _, heads, size, depth = qkv.shape
    # With a mask for each window, cuDNN would give the bias no gradient.
    if kernels.attention == "cudnn" and region is None and batch * windows < CUDNN_WINDOWS:
        query, key, value = checkpoint_name(qkv, FUSED_INPUT).reshape(-1, *qkv.shape[2:]).transpose(1, 0, 3, 2, 4)
        output = jax.nn.dot_product_attention(query, key, value, bias[None].astype(qkv.dtype), implementation="cudnn")
        return output.swapaxes(1, 2).reshape(batch, windows, heads, size, depth)
    if kernels.attention != "in pieces" or qkv.dtype != jnp.float32:
        return _at_once(qkv, bias, region)
    count = max(n for n in range(1, max(_CACHE_FLOATS // (heads * size**2), 1) + 1) if batch * windows % n == 0)
    labels = None if region is None else jnp.tile(region, (batch, 1)).reshape(-1, count, size)
    return _in_pieces(qkv.reshape(-1, count, *qkv.shape[2:]), bias, labels).reshape(batch, windows, heads, size, depth)
