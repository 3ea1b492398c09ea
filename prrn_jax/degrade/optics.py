"""Drops on glass, by their optics: `scene·(1 - M*K) + (M·view)*K`, in linear light.

M is the drops' sharp mask and K the camera's aperture. Each drop is a wide lens, whose view is the scene upside down.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float

from prrn_jax.degrade.chance import (
    Dice,
    Grid,
    Image,
    Map,
    cell_bits,
    four_units,
    scramble,
    smooth_noise,
    smoothstep,
    unit,
)
from prrn_jax.degrade.recipe import GlassRecipe

REACH = 32  # pixels: the largest aperture's radius
_SHARP = 3  # the radius below which drops are rendered at every pixel, not every second one
_SHEETS = 5  # of ever smaller drops
_GAMMA = 2.2


class Glass(NamedTuple):
    """One photo's wet glass. Each drop varies about these values."""

    density: Array  # 0 for dry glass
    radius: Array  # of the largest drops
    falloff: Array  # from one sheet's radius to the next one's
    patchiness: Array
    unevenness: Array  # of a drop's outline
    stretch: Array  # downwards, as when drops run
    aperture: Array  # its radius
    blades: Array  # its sides
    twist: Array  # its angle
    field: Array  # how many times the photo's width a drop sees
    flatness: Array  # the share of a drop's view that is only what lies behind it, blurred
    sky: Array  # the light from above the photo's frame
    burn: Array  # how much brighter the photo's whites really are
    rim: Array  # how dark
    glint: Array  # the sun's light in a drop
    sun: Array  # where in a drop it shows
    veil: Array  # the share of all light that mist on the glass scatters
    seed: Array


def draw_glass(dice: Dice, recipe: GlassRecipe) -> Glass:
    """Pick one photo's drops, and the camera that sees them."""
    aperture = jnp.where(
        dice.chance(recipe.focused_chance), dice.log_uniform((0.6, 4.0)), dice.uniform(recipe.aperture)
    )
    return Glass(
        density=dice.chance(recipe.chance) * dice.log_uniform(recipe.density),
        radius=dice.log_uniform(recipe.radius) * (0.75 + aperture / 30),
        falloff=dice.uniform((0.62, 0.92)),
        patchiness=dice.uniform(),
        unevenness=0.3 * dice.uniform() ** 2,
        stretch=1 + 1.5 * dice.uniform() ** 5,
        aperture=jnp.minimum(aperture, REACH - 1),
        blades=jnp.floor(dice.uniform((5, 13))),
        twist=dice.uniform((0, 2 * jnp.pi)),
        field=dice.uniform((1.0, 3.0)),
        flatness=dice.uniform() ** 4,
        sky=dice.log_uniform(recipe.sky) * (1 + dice.uniform((-0.04, 0.22)) * jnp.array([-1.0, 0.0, 1.0])),
        burn=dice.log_uniform((1.0, 3.5)),
        rim=dice.uniform(recipe.rim),
        glint=dice.chance(recipe.glint_chance) * dice.log_uniform((1.5, 110.0)),
        sun=dice.uniform((-0.45, 0.45), 2) + jnp.array([0.2, 0.0]),
        veil=dice.chance(recipe.veil_chance) * dice.log_uniform((0.003, 0.04)),
        seed=dice.seed(),
    )


class _Within(NamedTuple):
    """For each pixel: how much of it a drop covers, where in that drop it lies, and a number of that drop's own."""

    cover: Map
    y: Map
    x: Map
    own: Map


def _sheet(glass: Glass, grid: Grid, index: Array, wetness: Map, ripple: Map, step: int) -> _Within:
    """Drops in cells, at most one in each."""
    radius = glass.radius * glass.falloff**index
    wide, tall = 3.2 * radius, 3.2 * radius * glass.stretch
    across = grid[1] / wide + 0.37 * index
    column = jnp.floor(across)
    down = grid[0] / tall + unit(cell_bits(glass.seed, column, index))
    row = jnp.floor(down)
    bits = cell_bits(glass.seed + 1, column, row, index)
    size, squeeze, left, top = four_units(scramble(bits))
    own, pear, lean, _ = four_units(scramble(bits + 1))

    half = (0.55 + 0.55 * size) / 3.2  # of the cell
    room = 0.5 - 1.35 * half
    y = (down - row - 0.5 - (2 * top - 1) * room) / half * (1 + (glass.stretch - 1) * squeeze)
    x = (across - column - 0.5 - (2 * left - 1) * room) / half * (1 + 0.25 * squeeze)
    x = (x - glass.unevenness * (2 * lean - 1) * y) * (1 - 0.2 * pear * jnp.clip(y, -1, 1))
    distance = jnp.sqrt(x * x + y * y) * (1 + glass.unevenness * ripple)
    there = unit(bits) < glass.density * (1 - 0.12 * index)
    return _Within(there * jnp.clip((1 - distance * wetness) * half * wide / step + 0.5, 0, 1), y, x, own)


def _drops(glass: Glass, grid: Grid, step: int) -> _Within:
    """All the sheets, on a grid of every `step`th pixel. Drops shrink away where the glass is drier."""
    dryness = smoothstep(3 * smooth_noise(glass.seed + 2, grid[0] / 170, grid[1] / 170) - 1.3)
    wetness = 1 + 3 * glass.patchiness * dryness**2
    ripple = 2 * smooth_noise(glass.seed + 3, grid[0] / glass.radius * 1.5, grid[1] / glass.radius * 1.5) - 0.5

    def add(index: Array, larger: _Within) -> _Within:
        sheet = _sheet(glass, grid, index, wetness, ripple, step)
        return jax.tree.map(lambda new, old: jnp.where(sheet.cover > larger.cover, new, old), sheet, larger)

    return jax.lax.fori_loop(0, _SHEETS, add, _Within(*[jnp.zeros_like(grid[0])] * 4))


def _view(glass: Glass, drops: _Within, world: Float[Array, "n n 3"], behind: Image) -> Image:
    """The light that comes out of the drops."""
    world = world * (1 + (glass.burn - 1) * smoothstep(2 * world.max(-1, keepdims=True) - 1))
    field, half = glass.field * (0.7 + 0.6 * drops.own), (len(world) - 1) / 2
    looked_at = [half * (1 - field * at) for at in (drops.y, drops.x)]
    seen = jax.vmap(lambda plane: map_coordinates(plane, looked_at, 1, "mirror"), -1, -1)(world)
    skyward = smoothstep(1.5 * field * drops.y - 0.6)[..., None]
    wide = seen + skyward * (glass.sky - seen)
    flatness = jnp.clip(glass.flatness * (0.6 + 0.8 * drops.own), 0, 1)[..., None]
    shade = jnp.maximum(1 - glass.rim * smoothstep(2.2 * (drops.x**2 + drops.y**2) - 1.1), 0.02)
    glint = (
        glass.glint
        * drops.own**2
        * smoothstep(1 - 25 * ((drops.y - glass.sun[0]) ** 2 + (drops.x - glass.sun[1]) ** 2))
    )
    return behind * flatness + (1 - flatness) * (wide * shade[..., None] + glint[..., None])


def _aperture(glass: Glass, shape: tuple[int, ...], step: int) -> Map:
    """K, around the corner of a plane that wraps round, at every `step`th pixel."""
    y, x = jnp.meshgrid(*(step * jnp.fft.fftfreq(side, 1 / side) for side in shape), indexing="ij")
    sector = 2 * jnp.pi / glass.blades
    distance = jnp.hypot(y, x) * jnp.cos((jnp.arctan2(y, x) + glass.twist) % sector - sector / 2)
    kernel = jnp.clip((0.95 * glass.aperture - distance) / (step + 0.08 * glass.aperture) + 0.5, 0, 1)
    return kernel / kernel.sum()


def _light(picture: Array) -> Array:
    return jnp.exp(_GAMMA * jnp.log(picture + 1e-4))  # `**` is not vectorised on CPUs


def _spread(glass: Glass, grid: Grid, blurred: Image, world: Array, *, step: int, reach: int) -> Float[Array, "h w 4"]:
    """M*K and (M·view)*K, from every `step`th pixel as far as `reach` beyond the picture."""
    height, width, margin = *blurred.shape[:2], reach // step
    behind = jnp.pad(_light(blurred[::step, ::step]), ((margin, margin), (margin, margin), (0, 0)), "edge")
    rows, columns = step * jnp.indices(behind.shape[:2], jnp.float32) - reach
    drops = _drops(glass, (rows + grid[0][0, 0], columns + grid[1][0, 0]), step)
    sharp = jnp.concatenate([drops.cover[None], drops.cover * _view(glass, drops, world, behind).transpose(2, 0, 1)])
    spread = jnp.fft.irfft2(jnp.fft.rfft2(sharp) * jnp.fft.rfft2(_aperture(glass, rows.shape, step)), rows.shape)
    spread = jax.image.resize(spread, (4, step * rows.shape[0], step * rows.shape[1]), "linear")
    return spread[:, reach : reach + height, reach : reach + width].transpose(1, 2, 0)


def through_glass(glass: Glass, image: Image, grid: Grid, *, blurred: Image, overview: Float[Array, "n n 3"]) -> Image:
    """The picture behind wet glass. `overview` is the whole photo, of which the picture may be a part."""
    world = _light(overview)
    spread = jax.lax.cond(
        glass.aperture < _SHARP,
        lambda: _spread(glass, grid, blurred, world, step=1, reach=8),
        lambda: _spread(glass, grid, blurred, world, step=2, reach=REACH),
    )
    mixed = _light(image) * (1 - spread[..., :1]) + spread[..., 1:]
    mixed += glass.veil * (world.mean((0, 1)) + 0.2 * glass.sky - mixed)
    return jnp.clip(jnp.exp(jnp.log(jnp.maximum(mixed, 1e-9)) / _GAMMA) - 1e-4, 0, 1)
