"""From a clean photo to an MPRain sample."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from prrn_jax.degrade import camera, drops, haze, layering, streaks
from prrn_jax.degrade.chance import Dice, Grid, Image, Map, gaussian, white_noise
from prrn_jax.degrade.recipe import Recipe

T = TypeVar("T")
OVERVIEW = 32  # side of the grid of pixels that stands for the whole photo


class Scene(NamedTuple):
    """A clean photo or a crop of one, with what the weather needs to know of the whole photo."""

    image: Image
    depth: Map
    overview: Float[Array, "n n 4"]  # colour and depth of pixels sampled across the whole photo

    @classmethod
    def whole(cls, image: Any, depth: Any) -> "Scene":
        """The scene of a whole photo; NumPy arrays will do."""
        if image.shape != (*depth.shape, 3):
            raise ValueError(f"Expected an image (h, w, 3) and depth (h, w), not {image.shape}, {depth.shape}.")
        rows, columns = ([(2 * i + 1) * size // (2 * OVERVIEW) for i in range(OVERVIEW)] for size in depth.shape)
        xp = image.__array_namespace__()
        at = xp.asarray(rows)[:, None], xp.asarray(columns)
        return cls(image, depth, xp.concat([image[at], depth[at][..., None]], axis=-1))


class Sample(NamedTuple):
    """`rain_free` is `rainy` without the rain: it keeps the haze, exposure, grain and compression."""

    rainy: Image
    rain_free: Image
    clean: Image
    depth: Map


class Weather(NamedTuple):
    """Every parameter of one sample. Change fields with `_replace` to ask for one exact rain."""

    untouched: Array
    haze: haze.Haze
    convolved: layering.Convolved
    streaks: tuple[streaks.Streaks, ...]
    curtain: streaks.Curtain
    blocks: streaks.Blocks
    drops: drops.Drops
    attenuation: Array
    near_depth: Array
    dimming: Array
    brightness: Array  # for each channel
    lit: Array  # share of the rain's light that comes from the scene behind it
    gamma: Array  # of the encoding under which rain and photo mix; 1 is eq. 4 itself
    patches: layering.Patches
    glow: Array  # the light that lens and air spread round a streak, as a share of its own
    glow_width: Array
    camera: camera.Camera


def draw(key: PRNGKeyArray, recipe: Recipe) -> Weather:
    """Pick one weather."""
    dice = Dice(key)
    lens = camera.draw_camera(dice, recipe.camera)
    gale = dice.uniform((-recipe.gale_slant, recipe.gale_slant))
    slant = jnp.where(dice.chance(recipe.gale_chance), gale, recipe.slant * gaussian(dice.uniform()))
    angle, scale = jnp.deg2rad(slant), lens.enlarge
    populations = [
        streaks.draw_streaks(dice, kind, angle=angle, scale=scale)
        for kind in (recipe.drizzle, recipe.streaks, recipe.close)
    ]
    crossing = streaks.draw_streaks(dice, recipe.crossing, angle=angle / 2, scale=scale, sheets=5, spread=0.3)
    specks = streaks.draw_streaks(dice, recipe.specks, angle=angle, scale=scale, spread=0.2)
    weather = Weather(
        untouched=dice.chance(recipe.untouched_chance),
        haze=haze.draw_haze(dice, recipe.haze),
        convolved=layering.draw_convolved(dice, recipe.convolved, angle=angle, scale=scale),
        streaks=(*populations, crossing, specks),
        blocks=streaks.draw_blocks(dice, recipe.blocks, angle=angle, scale=scale),
        drops=drops.draw_drops(dice, recipe.drops, scale=scale),
        attenuation=dice.uniform(recipe.attenuation),
        near_depth=dice.uniform(recipe.near_depth),
        dimming=dice.uniform(recipe.dimming),
        brightness=dice.uniform(recipe.brightness) * (1 + recipe.tint * dice.uniform() * dice.uniform((-1, 1), 3)),
        lit=dice.chance(recipe.lit_chance) * dice.uniform((0.3, 0.9)),
        gamma=1 + dice.chance(recipe.linear_chance) * dice.uniform((0.4, 1.6)),
        patches=layering.draw_patches(dice, recipe.patchy_chance),
        glow=dice.chance(recipe.glow_chance) * dice.uniform((0.15, 0.8)),
        glow_width=scale * dice.log_uniform((1.5, 5.0)),
        curtain=streaks.draw_curtain(dice, recipe.curtain, angle=angle, scale=scale),
        camera=lens,
    )
    crispness = 1 + dice.chance(recipe.crisp_chance) * dice.uniform((0.0, 2.5))
    return weather._replace(streaks=tuple(kind._replace(crispness=crispness) for kind in weather.streaks))


def _when(wanted: Array, effect: Callable[[T], T], value: T) -> T:
    """Spend time on an effect only if this sample has it."""
    return jax.lax.cond(wanted, effect, lambda same: same, value)


def _pixel_grid(height: int, width: int) -> Grid:
    rows, columns = jnp.indices((height, width), jnp.float32)
    return rows, columns


def atmosphere(scene: Scene, air: haze.Haze) -> tuple[Image, Array]:
    """The photo after eq. 1 to 3, and the whole photo's mean colour then."""

    def hazy(image: Image, depth: Map) -> Image:
        return haze.scatter(image, haze.transmission(depth, density=air.density), airlight=air.airlight)

    grid, clean_overview = _pixel_grid(*scene.depth.shape), scene.overview[..., :3]
    overview = hazy(clean_overview, scene.overview[..., 3])
    sigma = air.relative_noise * overview.std()
    overview = overview + sigma * white_noise(air.seed, _pixel_grid(OVERVIEW, OVERVIEW))
    wanted = air.luminance_ratio * haze.luminance(clean_overview).mean()
    gamma = _when(air.luminance_ratio > 0, lambda _: haze.gamma_for(overview, mean_luminance=wanted), jnp.float32(1))
    noise = _when(sigma > 0, lambda _: sigma * white_noise(air.seed, grid), jnp.zeros_like(scene.image))
    image = haze.expose(hazy(scene.image, scene.depth), noise, gamma=gamma)
    return image, haze.expose(overview, 0.0, gamma=gamma).mean((0, 1))


def rain_pattern(scene: Scene, weather: Weather) -> Map:
    """Rp: the convolved streaks plus the rendered patterns of every scale."""
    grid = _pixel_grid(*scene.depth.shape)
    max_depth = jnp.maximum(scene.overview[..., 3].max(), scene.depth.max())
    pattern = _when(
        weather.convolved.layers > 0,
        lambda _: layering.convolved_streaks(weather.convolved, grid, scene.depth, max_depth=max_depth),
        jnp.zeros_like(scene.depth),
    )

    def add(
        pattern: Map, renderer: Callable[..., Map], kind: streaks.Streaks | streaks.Curtain | streaks.Blocks
    ) -> Map:
        return _when(kind.opacity > 0, lambda below: below + renderer(kind, grid), pattern)

    for population in weather.streaks:
        pattern = add(pattern, streaks.rendered_streaks, population)
    pattern = _when(
        weather.glow > 0,
        lambda rain: rain + weather.glow * camera.blur(rain[..., None], weather.glow_width)[..., 0],
        pattern,
    )
    pattern = add(pattern, streaks.rendered_curtain, weather.curtain)
    return jnp.minimum(add(pattern, streaks.rendered_blocks, weather.blocks), 1)


def _photograph(image: Image, lens: camera.Camera, grain: Image) -> Image:
    def compress(image: Image) -> Image:
        shifted = jnp.pad(image, ((8, 8), (8, 8), (0, 0)), "edge")
        start = (8 - lens.jpeg_offset[0], 8 - lens.jpeg_offset[1], 0)
        shifted = jax.lax.dynamic_slice(shifted, start, (image.shape[0] + 8, image.shape[1] + 8, 3))
        shifted = camera.jpeg(shifted, quality=lens.jpeg_quality)
        return jax.lax.dynamic_slice(shifted, (lens.jpeg_offset[0], lens.jpeg_offset[1], 0), image.shape)

    image = _when(
        (lens.enlarge > 1) | (lens.sharpen > 0),
        lambda image: camera.rescale(image, enlarge=lens.enlarge, sharpen=lens.sharpen),
        jnp.clip(image + grain, 0, 1),
    )
    return _when(lens.jpeg_quality > 0, compress, image)


def render(scene: Scene, weather: Weather) -> Sample:
    """Apply one weather to a scene."""
    grid, lens = _pixel_grid(*scene.depth.shape), weather.camera
    dry, mean_colour = atmosphere(scene, weather.haze)
    blurred = _when((weather.lit > 0) | (weather.drops.opacity > 0), lambda image: camera.blur(image, 7.0), dry)

    visible = layering.rain_transmission(scene.depth, attenuation=weather.attenuation, near_depth=weather.near_depth)
    brightness = weather.brightness * (1 - weather.lit + weather.lit * (0.15 + 2 * blurred))
    rain = _when(
        weather.patches.depth > 0,
        lambda rain: rain * layering.patchiness(weather.patches, grid, camera.blur(dry, 2.0) - mean_colour),
        rain_pattern(scene, weather) * visible,
    )
    wet = jax.lax.cond(
        weather.gamma > 1,
        lambda: layering.superimpose_in_light(dry, rain, gamma=weather.gamma, brightness=brightness),
        lambda: layering.superimpose(dry, rain, dimming=weather.dimming, brightness=brightness),
    )

    def add_drops(image: Image) -> Image:
        light, mask = drops.rendered_drops(weather.drops, grid, blurred, mean_colour=mean_colour)
        return image * (1 - mask[..., None]) + light

    def make_grain(_: Image) -> Image:
        noise = white_noise(lens.seed, grid)
        return lens.grain * (lens.colour_grain * noise + (1 - lens.colour_grain) * noise[..., :1])

    wet = _when(weather.drops.opacity > 0, add_drops, wet)
    grain = _when(lens.grain > 0, make_grain, jnp.zeros_like(dry))
    pair = jax.lax.map(lambda image: _photograph(image, lens, grain), jnp.stack([wet, dry]))
    rainy, rain_free = jnp.where(weather.untouched, scene.image, pair)
    return Sample(rainy, rain_free, scene.image, scene.depth)


def degrade(key: PRNGKeyArray, image: Image, depth: Map, recipe: Recipe) -> Sample:
    """One MPRain sample from a whole photo in [0, 1] and its depth. Under `jit`, `recipe` is static."""
    return render(Scene.whole(image, depth), draw(key, recipe))
