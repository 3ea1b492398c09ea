import jax
import numpy as np
import pytest
from flax import nnx
from helpers import MINI, prrn_of, random_params, shaken
from scipy.special import softmax

from prrn_jax.errors import UserError
from prrn_jax.model import shape, winograd
from prrn_jax.model.attention import WindowAttention
from prrn_jax.model.kernels import CPU, CPU_COMPILER_OPTIONS, PLAIN
from prrn_jax.model.network import Network


def plain_attention(x, params, heads, window, shift):
    """Attention between all pixels, masked to those in the same window of a grid that starts at `shift`."""
    height, width, channels = x.shape
    y, x_ = (axis.ravel() for axis in np.indices((height, width)))
    qkv = x.reshape(-1, channels) @ params["qkv.kernel"][0, 0] + params["qkv.bias"]
    query, key, value = qkv.reshape(-1, 3, heads, channels // heads).transpose(1, 2, 0, 3)
    cell = (y - shift) // window * 1000 + (x_ - shift) // window
    offsets = (np.clip(axis[:, None] - axis + window - 1, 0, 2 * window - 2) for axis in (y, x_))
    logits = query @ key.swapaxes(1, 2) / np.sqrt(channels // heads) + params["position"][:, *offsets]
    mixed = softmax(np.where(cell[:, None] == cell, logits, -np.inf), axis=-1) @ value
    return mixed.transpose(1, 0, 2).reshape(x.shape) @ params["project.kernel"][0, 0] + params["project.bias"]


@pytest.mark.parametrize(("window", "height", "width"), [(4, 8, 12), (4, 4, 4), (16, 32, 48)])
@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize("kernels", [PLAIN, CPU], ids=["plain", "cpu"])
def test_window_attention_is_masked_attention(window, height, width, shifted, kernels):
    layer = WindowAttention(8, heads=2, window=window, shifted=shifted, rng=np.random.default_rng(0))
    blueprint = Network("attention", lambda rngs: layer, {})
    params = shaken(blueprint.init(0), amount=0.3)
    x, direction = np.random.default_rng(0).normal(size=(2, 1, height, width, 8)).astype(np.float32)

    def expected(x, params):
        return plain_attention(x[0].astype(np.float64), params, 2, window, shifted * window // 2)

    @jax.jit
    def run(params, x):
        output, pullback = jax.vjp(lambda params, x: blueprint.bind(params, kernels)(x), params, x)
        return output, pullback(direction)

    output, (by_params, by_x) = run(params, x)
    np.testing.assert_allclose(output[0], expected(x, params), atol=2e-5)
    # The gradient, against a finite difference of the plain version along a random direction.
    nudge = {name: value.astype(np.float64) for name, value in shaken(dict.fromkeys(params, 0) | params, 1, 1).items()}
    ends = [
        expected(x + h * direction.astype(float), {n: params[n] + h * nudge[n] for n in params}) for h in (1e-5, -1e-5)
    ]
    slope = (by_x * direction).sum() + sum((by_params[name] * nudge[name]).sum() for name in params)
    assert slope == pytest.approx(((ends[0] - ends[1]) * direction).sum() / 2e-5, rel=2e-3)


@pytest.mark.parametrize(
    ("size", "inputs", "sides"),
    [(3, 5, (2, 8, 12)), (3, 48, (3, 24, 160)), (3, 48, (1, 4, 4)), (5, 6, (2, 8, 12)), (7, 48, (2, 8, 400))],
)
def test_winograd_equals_direct_convolution(size, inputs, sides):
    rng = np.random.default_rng(0)
    x, kernel, cotangent = (
        rng.standard_normal(s, np.float32) for s in ((*sides, inputs), (size, size, inputs, 7), (*sides, 7))
    )

    def everything(convolve):
        output, pullback = jax.vjp(convolve, x, kernel)
        return convolve(x, kernel), output, *pullback(cotangent)

    for fast, plain in zip(
        *jax.jit(lambda: (everything(winograd.convolve), everything(winograd.direct)))(), strict=True
    ):
        np.testing.assert_allclose(fast, plain, atol=3e-4 * np.abs(plain).max())


@pytest.mark.parametrize("preset", [shape.PAPER, shape.SMALL, shape.TINY], ids=["paper", "small", "tiny"])
@pytest.mark.parametrize("size", [(1, 1), (37, 50)])
def test_any_size_goes_through(preset, size):
    images = jax.ShapeDtypeStruct((2, *size, 3), np.float32)
    output, codes = jax.eval_shape(prrn_of(preset).__call__, prrn_of(preset).init(0), images)
    assert (output.shape, codes.shape) == (images.shape, (2, 4, preset.miam_width))


def test_the_cpus_kernels_give_the_same_network_and_gradient():
    params, images = random_params(), np.random.default_rng(0).random((2, 16, 24, 3), np.float32)

    def results(kernels):
        def energy(params):
            return (prrn_of(MINI).bind(params, kernels)(images, extent=np.array([8, 16]))[0][:, :8, :16] ** 2).sum()

        return jax.jit(jax.value_and_grad(energy), compiler_options=CPU_COMPILER_OPTIONS)(params)

    jax.tree.map(
        lambda fast, plain: np.testing.assert_allclose(fast, plain, atol=1e-3 * np.abs(plain).max() + 1e-5),
        results(CPU),
        results(PLAIN),
    )


def test_paper_preset_has_the_papers_structure():
    model = prrn_of(shape.PAPER).bind(prrn_of(shape.PAPER).init(0))
    assert isinstance(model, nnx.Module)
    assert [[(x.attention.window, x.attention.shift) for x in block.layers] for block in model.blocks] == 4 * [
        [(4, 0), (4, 2), (8, 0), (8, 4), (16, 0), (16, 8)]
    ]
    assert [[conv.kernel.shape[0] for conv in branch] for branch in model.miam.branches] == [
        [1],
        [3],
        [5, 5],
        [7, 7, 7],
    ]


@pytest.mark.parametrize("preset", [MINI, shape.TINY], ids=["mini", "tiny"])
def test_nothing_beyond_the_halo_reaches_a_tile(preset):
    halo, grid, params = preset.halo, preset.grid, random_params(preset)
    x = np.random.default_rng(0).random((1, grid, 2 * halo + 5 * grid, 3), np.float32)
    start = halo + 2 * grid
    changed = 1 - x
    changed[:, :, start - halo : start + grid + halo] = x[:, :, start - halo : start + grid + halo]
    a, b = jax.jit(lambda x: prrn_of(preset).bind(params)(x)[0])(np.concatenate([x, changed]))[
        :, :, start : start + grid
    ]
    np.testing.assert_allclose(a, b, atol=1e-6)


@pytest.mark.parametrize("fields", [{"heads": 5}, {"levels": (0, 2, 0)}, {"windows": ((3,),)}, {"widths": (8, 8)}])
def test_impossible_shapes_are_refused(fields):
    with pytest.raises(UserError, match="model"):
        shape.ModelShape(**fields)
