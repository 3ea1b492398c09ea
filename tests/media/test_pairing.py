import cv2
import pytest
from helpers import photo, save_photos

from prrn_jax.errors import UserError
from prrn_jax.media.fingerprints import fingerprint, is_among
from prrn_jax.media.pairing import list_pairs


@pytest.mark.parametrize(
    ("rainy", "truth"),
    [
        ("input/{}.png", "target/{}.jpg"),
        ("rain/rain-00{}.png", "norain/norain-00{}.png"),
        ("rainy/rain-00{}.png", "norain-00{}.png"),
        ("rain/00{}.png", "gt/00{}gt.png"),
        ("data/{}_rain.png", "gt/{}_clean.PNG"),
        ("rain/norain-{}x2.png", "norain/norain-{}.png"),
        ("input/{}_out.png", "gt/{}.png"),
        ("input/rain-{}_PReNet_6.png", "gt/norain-{}.png"),
        ("input/{}.png", "gt/{}-B.png"),
        ("input/{}/a.png", "target/{}/a.png"),
    ],
)
def test_common_layouts(tmp_path, rainy, truth):
    save_photos(tmp_path, [name.format(n) for name in (rainy, truth) for n in (1, 2, 10)], height=2, width=2)
    assert list_pairs(tmp_path) == [(tmp_path / rainy.format(n), tmp_path / truth.format(n)) for n in (1, 2, 10)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["input/1.png", "input/2.png", "target/1.png"], r"matches .*input/2\.png"),
        (["input/1.png", "target/1.png", "target/2.png"], r"matches .*target/2\.png"),
        (["input/1.png", "target/1.png", "target/1.jpg"], r"Ambiguous.*1\.jpg"),
        (["input/1.png", "target/1.png", "gt/1.png"], "ambiguous"),
        (["1.png"], "not a set of pairs"),
    ],
)
def test_refusals_name_the_files(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        list_pairs(save_photos(tmp_path, names, height=2, width=2))


def test_one_truth_may_have_many_rains(tmp_path):
    pairs = [
        (f"rainy_image/{truth}_{rain}.jpg", f"ground_truth/{truth}.jpg") for truth in (1, 11) for rain in (1, 2, 14)
    ]
    save_photos(tmp_path, {name for pair in pairs for name in pair}, height=2, width=2)
    assert list_pairs(tmp_path) == [(tmp_path / rainy, tmp_path / truth) for rainy, truth in pairs]
    with pytest.raises(UserError, match=r"matches .*2_1\.jpg"):
        list_pairs(save_photos(tmp_path, ["rainy_image/2_1.jpg"], height=2, width=2))


def test_fingerprints_survive_rescaling_and_tell_photos_apart():
    known = [fingerprint(photo(seed, 96, 128)) for seed in range(20)]
    for seed in range(20):
        copy = cv2.imdecode(cv2.imencode(".jpg", cv2.resize(photo(seed, 96, 128), (200, 150)))[1], cv2.IMREAD_COLOR)
        assert is_among(fingerprint(copy), known)
        assert not is_among(fingerprint(photo(100 + seed, 96, 128)), known)
