"""Softmax attention within windows, in the form that suits the device."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_CACHE_FLOATS = 2**16  # logits that stay in a CPU core's own cache


def _weights(query: Array, key: Array, bias: Array, region: Array | None) -> tuple[Array, Array]:
    """The softmax's numerators and the reciprocal of its denominators, for (..., n, d) inputs."""
    logits = jnp.einsum("...qd,...kd->...qk", query * query.shape[-1] ** -0.5, key).astype(jnp.float32) + bias
    if region is not None:
        logits = jnp.where(region[..., None, :, None] == region[..., None, None, :], logits, -1e9)
    numerators = jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    return numerators, 1 / numerators.sum(-1, keepdims=True)


def _at_once(qkv: Array, bias: Array, region: Array | None) -> Array:
    query, key, value = jnp.moveaxis(qkv, -4, 0)
    numerators, scale = _weights(query, key, bias, region)
    return ((numerators.astype(value.dtype) @ value) * scale).astype(value.dtype)


@jax.custom_vjp
def _in_pieces(qkv: Array, bias: Array, region: Array | None) -> Array:
    """A few windows at a time, along the first axis. The logits are never stored: the gradient computes them again."""
    return jax.lax.map(lambda piece: _at_once(piece[0], bias, piece[1]), (qkv, region))


def _forward(qkv: Array, bias: Array, region: Array | None) -> tuple[Array, tuple]:
    output = _in_pieces(qkv, bias, region)
    return output, (qkv, bias, region, output)


def _backward(saved: tuple, cotangent: Array) -> tuple[Array, Array, None]:
    qkv, bias, region, output = saved

    def one(by_bias: Array, piece: tuple) -> tuple[Array, Array]:
        (query, key, value), (labels, result, by_result) = jnp.moveaxis(piece[0], -4, 0), piece[1:]
        numerators, scale = _weights(query, key, bias, labels)
        by_result = by_result * scale
        by_logits = numerators * (by_result @ value.mT - (by_result * result).sum(-1, keepdims=True))
        root = query.shape[-1] ** -0.5
        # Written so that only the small operand of each product is transposed.
        grads = [by_logits @ key * root, (query.mT @ by_logits).mT * root, (by_result.mT @ numerators).mT]
        return by_bias + by_logits.sum(0), jnp.stack(grads, axis=-4)

    by_bias, by_qkv = jax.lax.scan(one, jnp.zeros_like(bias), (qkv, region, output, cotangent))
    return by_qkv, by_bias, None


_in_pieces.defvjp(_forward, _backward)


def attend(
    qkv: Float[Array, "b windows 3 heads n d"],
    bias: Float[Array, "heads n n"],
    region: Int[Array, "windows n"] | None,
    *,
    fused: bool = False,
) -> Float[Array, "b windows heads n d"]:
    """A position attends to those of its window with the same `region`. `fused` asks for cuDNN's kernel."""
    batch, windows, _, heads, size, depth = qkv.shape
    if fused and region is None:  # with a mask for each window, cuDNN would give the bias no gradient
        query, key, value = qkv.reshape(-1, *qkv.shape[2:]).transpose(1, 0, 3, 2, 4)
        output = jax.nn.dot_product_attention(query, key, value, bias[None].astype(qkv.dtype), implementation="cudnn")
        return output.swapaxes(1, 2).reshape(batch, windows, heads, size, depth)
    if jax.default_backend() != "cpu" or size < 64 or qkv.dtype != jnp.float32:
        return _at_once(qkv, bias, region)
    count = max(n for n in range(1, max(_CACHE_FLOATS // (heads * size**2), 1) + 1) if batch * windows % n == 0)
    labels = None if region is None else jnp.tile(region, (batch, 1)).reshape(-1, count, size)
    return _in_pieces(qkv.reshape(-1, count, *qkv.shape[2:]), bias, labels).reshape(batch, windows, heads, size, depth)
