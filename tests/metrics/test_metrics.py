import numpy as np
import pytest
from helpers import photo
from scipy.stats import gennorm
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from prrn_jax.evaluate.authors_models import RELEASES, load_model
from prrn_jax.media.files import file_digest
from prrn_jax.media.images import read_rgb
from prrn_jax.metrics import brisque, fidelity, scores

WANG = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 255}


@pytest.mark.parametrize(("seed", "size"), [(0, (11, 11)), (1, (23, 60)), (2, (64, 31))])
def test_psnr_and_ssim_equal_scikit_image(seed, size):
    a = photo(seed, *size)
    b = np.clip(a + np.random.default_rng(seed).normal(5, 12, a.shape), 0, 255).astype(np.uint8)
    lumas = [rgb2ycbcr(picture)[..., 0] for picture in (a, b)]
    expected = {
        "psnr_y": peak_signal_noise_ratio(*lumas, data_range=255),
        "ssim_y": structural_similarity(*lumas, **WANG),
        "psnr_rgb": peak_signal_noise_ratio(a, b),
        "ssim_rgb": structural_similarity(a, b, channel_axis=-1, **WANG),
    }
    assert {name: metric(a, b) for name, metric in scores.FULL_REFERENCE.items()} == pytest.approx(expected, abs=1e-8)
    assert fidelity.ssim(a / 255, b / 255) == pytest.approx(expected["ssim_rgb"], abs=1e-5)
    assert fidelity.psnr(a / 255, b / 255) == pytest.approx(expected["psnr_rgb"], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "published", "entropy"),
    [
        ("I03", 94.642, 6.9511),
        ("I04", -0.108, 6.9661),
        ("I06", 0.993, 7.5309),
        ("I08", 5.358, 7.5566),
        ("I19", None, 5.7629),
    ],
)
def test_published_brisque_and_entropy(test_data, monkeypatch, name, published, entropy):
    monkeypatch.setenv("PRRN_BRISQUE_MODEL", str(test_data / "brisque/model"))
    picture = read_rgb(test_data / f"brisque/images/{name}.png")
    assert scores.entropy(picture) == pytest.approx(entropy, abs=0.001)
    if published is not None:  # I19's flat areas leave its score to rounding noise
        assert brisque.brisque(picture, load_model("brisque")) == pytest.approx(published, abs=0.2)


def test_checksums_are_the_releases(test_data):
    assert {
        name: file_digest(test_data / "brisque/model" / name) for name in RELEASES["brisque"].checksums
    } == RELEASES["brisque"].checksums


@pytest.mark.parametrize("beta", [0.7, 2.0])
def test_fits_recover_a_generalised_gaussian(beta):
    x = gennorm.rvs(beta, size=(400, 400), random_state=0)
    assert brisque._symmetric_fit(x) == pytest.approx([beta, gennorm.var(beta)], rel=0.05)
    assert brisque.asymmetric_fit(x)[0] == pytest.approx(beta, rel=0.05)


def test_regressor_reads_sparse_libsvm_files(toy_brisque):
    # Features of 1 scale to 0, so the distances are the vectors' own lengths.
    assert load_model("brisque")(np.ones(36)) == pytest.approx(
        50 * np.exp(-0.05 * 0.5) - 30 * np.exp(-0.05 * 1.0625) + 20
    )


@pytest.mark.parametrize("picture", [np.full((64, 64, 3), 90, np.uint8), photo(0, 5, 200), photo(0, 1, 1)])
def test_flat_and_tiny_pictures_get_no_score(toy_brisque, picture):
    assert brisque.brisque(picture, load_model("brisque")) is None
    assert scores.entropy(picture) is None


def test_entropy_and_clipping_of_a_ramp():
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (16, 256, 3))
    assert (scores.entropy(ramp), scores.clipped(ramp)) == pytest.approx((8, 200 / 256))
