import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.degrade.chance import dice_for
from prrn_jax.degrade.optics import draw_glass, through_glass
from prrn_jax.degrade.recipe import GlassRecipe

GLASS = draw_glass(dice_for(jax.random.key(0), ["glass"])["glass"], GlassRecipe(chance=1.0))._replace(
    density=0.5,
    radius=9.0,
    patchiness=0.0,
    flatness=0.0,
    rim=0.0,
    glint=0.0,
    veil=0.0,
    burn=1.0,
    aperture=0.6,
    stretch=1.0,
)


@jax.jit
def behind(glass, image, overview, corner=0):
    grid = tuple(jnp.indices(image.shape[:2], jnp.float32) + corner)
    return through_glass(glass, image, grid, blurred=image, overview=overview)


def grey(level, side=96):
    return np.full((side, side, 3), level, np.float32)


def test_drops_make_no_light():
    glass = GLASS._replace(sky=np.float32([0.5**2.2] * 3), aperture=7.0)
    np.testing.assert_allclose(behind(glass, grey(0.5), grey(0.5, 32)), 0.5, atol=1e-3)


def test_defocus_spreads_the_same_light_more_thinly():
    glass = GLASS._replace(sky=np.ones(3, np.float32))
    sharp, soft = (
        np.asarray(behind(glass._replace(aperture=size), grey(0), grey(1, 32))) ** 2.2 for size in (0.6, 14.0)
    )
    assert sharp.max() > 0.99 > 0.7 > soft.max()
    assert abs(soft.mean() / sharp.mean() - 1) < 0.25


def test_a_drop_shows_the_sky_at_its_bottom():
    lit = np.asarray(behind(GLASS._replace(sky=np.ones(3, np.float32)), grey(0.3), grey(0, 32)))[..., 0]
    dark_above_light, light_above_dark = ((a < 0.1) & (b > 0.6) for a, b in ((lit[:-3], lit[3:]), (lit[3:], lit[:-3])))
    assert dark_above_light.sum() > 5 * light_above_dark.sum()


def test_a_crop_has_the_drops_of_the_whole_photo():
    glass = GLASS._replace(aperture=12.0)
    whole, crop = (behind(glass, grey(0.2), grey(0.8, 32), corner) for corner in (0, 32))
    np.testing.assert_allclose(whole[32:, 32:], crop[:-32, :-32], atol=1e-3)


def test_a_rim_above_one_is_thicker_and_stays_a_shade_of_black():
    glass = GLASS._replace(sky=np.ones(3, np.float32))
    thin, thick = (np.asarray(behind(glass._replace(rim=rim), grey(1), grey(1, 32))) for rim in (0.9, 2.5))
    assert (thick <= thin + 1e-4).all()
    assert (thick < 0.5).sum() > 2 * (thin < 0.5).sum()
    assert 0.1 < thick.min() < 0.25
