"""Recipes: how likely each effect is, and the ranges that its parameters are drawn from."""

from dataclasses import dataclass, replace

Range = tuple[float, float]


@dataclass(frozen=True)
class HazeRecipe:
    """Haze, noise and gamma (eq. 1 to 3)."""

    chance: float = 1.0
    beta: float = 2.0
    beta_offset: Range = (-0.5, 0.5)  # the paper's β1
    strength: Range = (1.0, 1.0)  # scales β
    airlight: Range = (0.6, 1.0)
    airlight_tint: float = 0.025
    relative_noise: float = 0.2  # as a share of the hazy photo's standard deviation
    dim_chance: float = 1.0
    luminance_ratio: Range = (0.6, 0.9)
    night_chance: float = 0.0
    night_ratio: Range = (0.2, 0.5)


@dataclass(frozen=True)
class StreakRecipe:
    """One population of streaks. Sizes are in pixels, and ranges are drawn log-uniformly."""

    chance: float
    width: Range  # standard deviation across the streak
    length: Range
    opacity: Range
    density: Range  # convolution: streaks a pixel. Rendered: share of the room for streaks that is taken


@dataclass(frozen=True)
class DropRecipe:
    """Drops on the lens or a window."""

    chance: float = 0.5
    radius: Range = (5.0, 32.0)
    opacity: Range = (0.45, 1.0)
    softness: Range = (0.25, 1.0)  # share of the radius that is blurred edge
    density: Range = (0.12, 0.8)


@dataclass(frozen=True)
class GlassRecipe:
    """Drops on the lens or a window, rendered by their optics. Sizes are in pixels."""

    chance: float = 0.0
    radius: Range = (5.0, 28.0)
    density: Range = (0.06, 0.85)
    aperture: Range = (3.0, 26.0)  # the radius by which they are out of focus
    focused_chance: float = 0.2  # of their being nearly sharp
    sky: Range = (0.25, 2.5)  # the light from above the photo's frame, where white is 1
    rim: Range = (0.1, 0.9)  # the share of the light that a drop's edge loses; above 1, it is black and thicker
    glint_chance: float = 0.35
    veil_chance: float = 0.3


@dataclass(frozen=True)
class BlockRecipe:
    """Clumps and sheets of close rain."""

    chance: float = 0.4
    width: Range = (8.0, 30.0)
    opacity: Range = (0.1, 0.45)


@dataclass(frozen=True)
class CurtainRecipe:
    """Rain too dense for single streaks to show."""

    chance: float = 0.0
    width: Range = (0.9, 2.5)  # of a fibre, in pixels
    length: Range = (7.0, 90.0)
    opacity: Range = (0.05, 0.45)


@dataclass(frozen=True)
class CameraRecipe:
    """What happens to a photo after the rain."""

    grain_chance: float = 0.0
    grain: Range = (0.5, 8.0)  # grey levels
    enlarge_chance: float = 0.0
    enlarge: Range = (1.2, 3.5)
    sharpen_chance: float = 0.0
    sharpen: Range = (0.2, 1.5)
    jpeg_chance: float = 0.0
    jpeg_quality: Range = (50.0, 97.0)


@dataclass(frozen=True)
class Recipe:
    """A distribution over weathers. The defaults are the `paper` recipe."""

    untouched_chance: float = 0.0
    haze: HazeRecipe = HazeRecipe()
    slant: float = 14.0  # standard deviation of the rain's direction, degrees from vertical
    gale_chance: float = 0.0  # the direction is then uniform within `gale_slant`
    gale_slant: float = 60.0
    crisp_chance: float = 0.0  # of the streaks being in focus, with flat tops and sharp edges
    dimming: Range = (0.5, 1.0)  # q of eq. 4
    brightness: Range = (0.8, 1.0)  # alpha of eq. 4
    tint: float = 0.0
    lit_chance: float = 0.0  # rain that takes its light and colour from the scene behind it
    linear_chance: float = 0.0  # rain mixed in linear light, so that it shows on dark ground and hardly on bright
    patchy_chance: float = 0.0  # rain that comes in gusts, and shows against some things and not others
    glow_chance: float = 0.0  # of a faint halo round the streaks
    attenuation: Range = (0.5, 1.5)  # c of eq. 5
    near_depth: Range = (0.1, 0.3)  # d0 of eq. 5
    convolved: StreakRecipe = StreakRecipe(1.0, (0.4, 1.0), (10.0, 45.0), (0.1, 0.5), (0.0005, 0.006))
    drizzle: StreakRecipe = StreakRecipe(0.6, (0.4, 0.8), (3.0, 25.0), (0.15, 0.6), (0.05, 0.8))
    streaks: StreakRecipe = StreakRecipe(0.8, (0.5, 1.5), (15.0, 90.0), (0.25, 0.9), (0.03, 0.5))
    close: StreakRecipe = StreakRecipe(0.4, (1.5, 4.5), (50.0, 200.0), (0.1, 0.45), (0.02, 0.3))
    crossing: StreakRecipe = StreakRecipe(0.1, (0.6, 2.0), (30.0, 110.0), (0.4, 1.0), (0.05, 0.4))
    specks: StreakRecipe = StreakRecipe(0.0, (0.5, 1.8), (2.5, 12.0), (0.15, 0.8), (0.02, 0.3))
    curtain: CurtainRecipe = CurtainRecipe()
    drops: DropRecipe = DropRecipe()
    blocks: BlockRecipe = BlockRecipe()
    camera: CameraRecipe = CameraRecipe()
    glass: GlassRecipe = GlassRecipe()
    veil_stays: float = 0.0  # the share of fine rain's even glow that counts as haze, and so is not added
    downpour_glow: float = 0.0  # the least halo round crossing streaks. Such heavy rain keeps all its glow
    spray_chance: float = 0.0  # of the specks' being spray, which flies every way


PAPER = Recipe()

WIDE = Recipe(
    untouched_chance=0.1,
    haze=HazeRecipe(chance=0.3, strength=(0.1, 0.8), relative_noise=0.0, dim_chance=0.3, night_chance=0.1),
    gale_chance=0.4,
    gale_slant=70.0,
    dimming=(0.0, 1.0),
    brightness=(0.7, 1.15),
    crisp_chance=0.3,
    tint=0.06,
    lit_chance=0.15,
    linear_chance=0.45,
    patchy_chance=0.35,
    glow_chance=0.25,
    attenuation=(0.0, 0.6),
    convolved=StreakRecipe(0.33, (0.3, 1.4), (6.0, 70.0), (0.06, 0.6), (0.0008, 0.025)),
    drizzle=StreakRecipe(0.55, (0.3, 1.0), (2.5, 45.0), (0.09, 0.8), (0.06, 1.5)),
    streaks=StreakRecipe(0.68, (0.35, 1.6), (14.0, 150.0), (0.14, 1.4), (0.06, 1.3)),
    close=StreakRecipe(0.22, (1.3, 4.5), (35.0, 200.0), (0.1, 0.7), (0.08, 0.9)),
    crossing=StreakRecipe(0.1, (0.6, 2.4), (30.0, 130.0), (0.7, 1.7), (0.3, 1.3)),
    specks=StreakRecipe(0.1, (0.5, 1.8), (2.5, 12.0), (0.15, 0.8), (0.02, 0.3)),
    curtain=CurtainRecipe(chance=0.12),
    drops=DropRecipe(chance=0.1),
    blocks=BlockRecipe(chance=0.03),
    camera=CameraRecipe(grain_chance=0.35, enlarge_chance=0.15, sharpen_chance=0.25, jpeg_chance=0.5),
)

# The ablation's rain: `paper` with its streaks and nothing else.
STREAKS = replace(
    PAPER,
    haze=HazeRecipe(chance=0.0, relative_noise=0.0, dim_chance=0.0),
    drops=DropRecipe(chance=0.0),
    blocks=BlockRecipe(chance=0.0),
)

# `wide` for a model whose drops are another network's work: with more of real photos' faint, sparse and close rain.
PHOTO = replace(
    WIDE,
    untouched_chance=0.06,
    gale_chance=0.3,
    crossing=replace(WIDE.crossing, chance=0.2),
    streaks=StreakRecipe(0.68, (0.35, 1.8), (14.0, 150.0), (0.1, 1.4), (0.04, 1.3)),
    close=StreakRecipe(0.3, (1.3, 7.0), (35.0, 400.0), (0.1, 0.95), (0.08, 0.9)),
    specks=StreakRecipe(0.3, (0.4, 2.2), (1.5, 12.0), (0.14, 0.9), (0.04, 1.6)),
    camera=replace(WIDE.camera, sharpen_chance=0.35, sharpen=(0.2, 2.0)),
    dimming=(-0.15, 1.0),
    veil_stays=1.0,
    downpour_glow=0.3,
    spray_chance=0.35,
    drops=DropRecipe(chance=0.0),
)

# Wet glass, and no falling rain.
GLASS = replace(
    WIDE,
    untouched_chance=0.03,
    haze=replace(WIDE.haze, chance=0.15, dim_chance=0.2, night_chance=0.05),
    lit_chance=0.0,
    patchy_chance=0.0,
    glow_chance=0.0,
    **{  # type: ignore[arg-type]
        name: replace(getattr(WIDE, name), chance=0.0)
        for name in ("convolved", "drizzle", "streaks", "close", "crossing", "specks", "curtain", "drops", "blocks")
    },
    camera=CameraRecipe(grain_chance=0.3, grain=(0.5, 4.0), sharpen_chance=0.2, jpeg_chance=0.35),
    glass=GlassRecipe(chance=0.97),
)

RECIPES = {"paper": PAPER, "wide": WIDE, "streaks": STREAKS, "photo": PHOTO, "glass": GLASS}
