"""From a clean photo to an MPRain sample."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from prrn_jax.degrade import camera, drops, haze, layering, optics, streaks
from prrn_jax.degrade.chance import Grid, Image, Map, dice_for, gaussian, white_noise
from prrn_jax.degrade.recipe import Recipe
from prrn_jax.media.pixels import luminance

T = TypeVar("T")
OVERVIEW = 32  # side of the grid of pixels that stands for the whole photo
_PARALLEL = ("drizzle", "streaks", "close")  # the populations that fall as the wind has it
_EFFECTS = (
    *("untouched", "haze", "wind", "convolved", *_PARALLEL, "crossing", "specks", "curtain", "blocks", "drops"),
    *("depth", "light", "patches", "glow", "focus", "camera", "glass"),
)


class Scene(NamedTuple):
    """A clean photo or a crop of one, with what the weather needs to know of the whole photo."""

    image: Image
    depth: Map
    overview: Float[Array, "n n 4"]  # colour and depth of pixels sampled across the whole photo
    corner: Float[Array, "2"] | None = None  # the row and column of a tile in the photo, a multiple of 16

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
    glass: optics.Glass | None = None  # if the recipe has none, which spares its compilation
    veil_stays: Array | None = None


def draw(key: PRNGKeyArray, recipe: Recipe) -> Weather:
    """Pick one weather."""
    dice = dice_for(key, _EFFECTS)
    wind, light, glow, focus = dice["wind"], dice["light"], dice["glow"], dice["focus"]
    lens = camera.draw_camera(dice["camera"], recipe.camera)
    gale = wind.uniform((-recipe.gale_slant, recipe.gale_slant))
    slant = jnp.where(wind.chance(recipe.gale_chance), gale, recipe.slant * gaussian(wind.uniform()))
    angle, scale = jnp.deg2rad(slant), lens.enlarge
    crossing = streaks.draw_streaks(
        dice["crossing"], recipe.crossing, angle=angle / 2, scale=scale, sheets=5, spread=0.3
    )
    specks = streaks.draw_streaks(dice["specks"], recipe.specks, angle=angle, scale=scale, spread=0.2)
    populations = [
        *(streaks.draw_streaks(dice[name], getattr(recipe, name), angle=angle, scale=scale) for name in _PARALLEL),
        crossing,
        streaks.as_spray(specks, dice["specks"].chance(recipe.spray_chance)),
    ]
    crispness = 1 + focus.chance(recipe.crisp_chance) * focus.uniform((0.0, 2.5))
    downpour = (crossing.opacity > 0) & (recipe.downpour_glow > 0)
    return Weather(
        untouched=dice["untouched"].chance(recipe.untouched_chance),
        haze=haze.draw_haze(dice["haze"], recipe.haze),
        convolved=layering.draw_convolved(dice["convolved"], recipe.convolved, angle=angle, scale=scale),
        streaks=tuple(population._replace(crispness=crispness) for population in populations),
        blocks=streaks.draw_blocks(dice["blocks"], recipe.blocks, angle=angle, scale=scale),
        drops=drops.draw_drops(dice["drops"], recipe.drops, scale=scale),
        attenuation=dice["depth"].uniform(recipe.attenuation),
        near_depth=dice["depth"].uniform(recipe.near_depth),
        dimming=light.uniform(recipe.dimming),
        brightness=light.uniform(recipe.brightness) * (1 + recipe.tint * light.uniform() * light.uniform((-1, 1), 3)),
        lit=light.chance(recipe.lit_chance) * light.uniform((0.3, 0.9)),
        gamma=1 + light.chance(recipe.linear_chance) * light.uniform((0.4, 1.6)),
        patches=layering.draw_patches(dice["patches"], recipe.patchy_chance),
        glow=jnp.maximum(glow.chance(recipe.glow_chance) * glow.uniform((0.15, 0.8)), downpour * recipe.downpour_glow),
        glow_width=scale * glow.log_uniform((1.5, 5.0)),
        curtain=streaks.draw_curtain(dice["curtain"], recipe.curtain, angle=angle, scale=scale),
        camera=lens,
        glass=optics.draw_glass(dice["glass"], recipe.glass) if recipe.glass.chance else None,
        veil_stays=jnp.float32(recipe.veil_stays) * ~downpour if recipe.veil_stays else None,
    )


def has_rain(weather: Weather) -> Array:
    """Whether a weather has streaks of any kind, or drops."""
    kinds: Any = (*weather.streaks, weather.curtain, weather.drops)
    on_glass = 0 if weather.glass is None else weather.glass.density
    return ~weather.untouched & (weather.convolved.layers + sum(kind.opacity for kind in kinds) + on_glass > 0)


def _when(wanted: Array, effect: Callable[[T], T], value: T) -> T:
    """Spend time on an effect only if this sample has it."""
    return jax.lax.cond(wanted, effect, lambda same: same, value)


def _pixel_grid(height: int, width: int, corner: Array | None = None) -> Grid:
    rows, columns = jnp.indices((height, width), jnp.float32)
    return (rows, columns) if corner is None else (rows + corner[0], columns + corner[1])


def _grid_of(scene: Scene) -> Grid:
    return _pixel_grid(scene.depth.shape[0], scene.depth.shape[1], scene.corner)


def atmosphere(scene: Scene, mist: haze.Haze) -> tuple[Image, Array]:
    """The photo after eq. 1 to 3, and the whole photo's overview then."""

    def hazy(image: Image, depth: Map) -> Image:
        return haze.scatter(image, haze.transmission(depth, density=mist.density), airlight=mist.airlight)

    grid, clean_overview = _grid_of(scene), scene.overview[..., :3]
    overview = hazy(clean_overview, scene.overview[..., 3])
    sigma = mist.relative_noise * overview.std()
    overview = overview + sigma * white_noise(mist.seed, _pixel_grid(OVERVIEW, OVERVIEW))
    wanted = mist.luminance_ratio * luminance(clean_overview).mean()
    gamma = _when(mist.luminance_ratio > 0, lambda _: haze.gamma_for(overview, mean_luminance=wanted), jnp.float32(1))
    noise = _when(sigma > 0, lambda _: sigma * white_noise(mist.seed, grid), jnp.zeros_like(scene.image))
    image = haze.expose(hazy(scene.image, scene.depth), noise, gamma=gamma)
    return image, haze.expose(overview, 0.0, gamma=gamma)


def _without_veil(fine: Map, weather: Weather) -> Map:
    """Dense rain less the level that it never falls below. A network can only guess that, and would leave blotches."""
    if weather.veil_stays is None:
        return fine
    between_streaks = jnp.minimum(fine[:, 2:], jnp.minimum(fine[:, 1:-1], fine[:, :-2]))
    floor = jnp.minimum(between_streaks[:, 3:], between_streaks[:, :-3]).mean()
    return fine - weather.veil_stays * jnp.minimum(2 * floor, fine.mean())


def rain_pattern(scene: Scene, weather: Weather) -> Map:
    """Rp: the convolved streaks plus the rendered patterns of every scale."""
    grid = _grid_of(scene)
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

    drizzle, *larger = weather.streaks
    pattern = _without_veil(add(pattern, streaks.rendered_streaks, drizzle), weather)
    for population in larger:
        pattern = add(pattern, streaks.rendered_streaks, population)
    pattern = _when(
        weather.glow > 0,
        lambda rain: rain + weather.glow * camera.blur(rain[..., None], weather.glow_width)[..., 0],
        pattern,
    )
    pattern = add(pattern, lambda *given: _without_veil(streaks.rendered_curtain(*given), weather), weather.curtain)
    return jnp.clip(add(pattern, streaks.rendered_blocks, weather.blocks), -0.2, 1)


def _photograph(image: Image, lens: camera.Camera, grain: Image, corner: Array | None) -> Image:
    def compress(image: Image) -> Image:
        shifted = jnp.pad(image, ((8, 8), (8, 8), (0, 0)), "edge")
        start = (8 - lens.jpeg_offset[0], 8 - lens.jpeg_offset[1], 0)
        shifted = jax.lax.dynamic_slice(shifted, start, (image.shape[0] + 8, image.shape[1] + 8, 3))
        shifted = camera.jpeg(shifted, quality=lens.jpeg_quality)
        return jax.lax.dynamic_slice(shifted, (lens.jpeg_offset[0], lens.jpeg_offset[1], 0), image.shape)

    image = _when(
        (lens.enlarge > 1) | (lens.sharpen > 0),
        lambda image: camera.rescale(image, enlarge=lens.enlarge, sharpen=lens.sharpen, corner=corner),
        jnp.clip(image + grain, 0, 1),
    )
    return _when(lens.jpeg_quality > 0, compress, image)


def render(scene: Scene, weather: Weather, pattern: Map | None = None) -> Sample:
    """Apply one weather to a scene. A `pattern` of real rain takes the place of the weather's streaks."""
    grid, lens = _grid_of(scene), weather.camera
    dry, overview = atmosphere(scene, weather.haze)
    mean_colour = overview.mean((0, 1))
    blurred = _when((weather.lit > 0) | (weather.drops.opacity > 0), lambda image: camera.blur(image, 7.0), dry)

    visible = layering.rain_transmission(scene.depth, attenuation=weather.attenuation, near_depth=weather.near_depth)
    brightness = weather.brightness * (1 - weather.lit + weather.lit * (0.15 + 2 * blurred))
    rain = _when(
        weather.patches.depth > 0,
        lambda rain: rain * layering.patchiness(weather.patches, grid, camera.blur(dry, 2.0) - mean_colour),
        (rain_pattern(scene, weather) if pattern is None else pattern) * visible,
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
    if (glass := weather.glass) is not None:
        behind = partial(optics.through_glass, glass, grid=grid, overview=overview)
        wet = _when(glass.density > 0, lambda image: behind(image, blurred=camera.blur(image, 6.0)), wet)
    grain = _when(lens.grain > 0, make_grain, jnp.zeros_like(dry))
    pair = jax.lax.map(lambda image: _photograph(image, lens, grain, scene.corner), jnp.stack([wet, dry]))
    rainy, rain_free = jnp.where(weather.untouched, scene.image, pair)
    return Sample(rainy, rain_free, scene.image, scene.depth)


def degrade(key: PRNGKeyArray, image: Image, depth: Map, recipe: Recipe) -> Sample:
    """One MPRain sample from a whole photo in [0, 1] and its depth. Under `jit`, `recipe` is static."""
    return render(Scene.whole(image, depth), draw(key, recipe))
