import struct
import sys
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from helpers import photo, save
from PIL import Image, ImageCms, ImageOps

from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images
from prrn_jax.media.images import Picture, UnreadableError, read_picture, read_rgb, write_picture
from prrn_jax.media.writing import atomic

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = orientation, "Maker"
    tags.get_ifd(0x8769)[0x9003] = "2024:08:03 12:00:00"
    return tags.tobytes()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("orientation", [1, 6])
def test_lossless_round_trip(tmp_path, suffix, dtype, channels, orientation):
    rng = np.random.default_rng(channels)
    pixels = rng.integers(np.iinfo(dtype).max, size=(*rng.integers(1, 40, 2), channels), dtype=dtype)
    path, profile = tmp_path / f"雨 Ünï{suffix.upper()}", PROFILE if channels > 1 else None
    write_picture(path, Picture(pixels, orientation, exif(orientation), profile))
    picture = read_picture(path)
    np.testing.assert_array_equal(picture.pixels, pixels, strict=True)
    assert (picture.orientation, picture.profile) == (orientation, profile)
    assert Image.open(path).getexif().get_ifd(0x8769)[0x9003] == "2024:08:03 12:00:00"
    if suffix == ".tif":
        np.testing.assert_array_equal(np.atleast_3d(tifffile.imread(path)), np.rot90(pixels, orientation // 6))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_and_metadata_survive(tmp_path, suffix, orientation):
    source = save(tmp_path / f"in{suffix}", photo(0), exif=exif(orientation), icc_profile=PROFILE)
    with source.open("rb") as file:
        shown = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_array_equal(read_rgb(source), shown)
    write_picture(tmp_path / f"out{suffix}", read_picture(source))
    with (tmp_path / f"out{suffix}").open("rb") as file:
        written = Image.open(file)
        assert (written.getexif()[0x010F], written.getexif()[0x0112]) == ("Maker", orientation)
        assert written.info["icc_profile"] == PROFILE
        assert np.abs(np.asarray(ImageOps.exif_transpose(written)) - shown.astype(int)).mean() < 2.5


@pytest.mark.parametrize(
    ("mode", "name"), [("P", "a.png"), ("1", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.bmp")]
)
def test_other_modes_look_the_same(tmp_path, mode, name):
    source = save(tmp_path / name, Image.fromarray(photo(0)).convert(mode))
    np.testing.assert_array_equal(read_rgb(source), Image.open(source).convert("RGB"))
    write_picture(tmp_path / "out" / name, read_picture(source))
    assert Image.open(tmp_path / "out" / name).mode == ("L" if mode == "1" else "RGB")


def test_transparency_is_kept_or_refused(tmp_path):
    source = save(tmp_path / "a.png", Image.fromarray(photo(0)).convert("P"), transparency=128)
    picture = read_picture(source)
    np.testing.assert_array_equal(picture.pixels, Image.open(source).convert("RGBA"))
    clear = replace(picture, pixels=np.zeros((2, 2, 4), np.uint8))
    with pytest.raises(UserError, match="transparency"):
        write_picture(tmp_path / "a.jpg", clear)
    write_picture(source, clear, overwrite=True)
    assert read_rgb(source).min() == 255


def test_sixteen_bits_scale_to_eight(tmp_path):
    deep = photo(0).astype(np.uint16) * 257
    cv2.imwrite(tmp_path / "colour.tif", deep[..., ::-1])
    cv2.imwrite(tmp_path / "grey.png", deep[..., 0])
    np.testing.assert_array_equal(read_picture(tmp_path / "colour.tif").pixels, deep)
    np.testing.assert_array_equal(read_rgb(tmp_path / "grey.png")[..., 2], photo(0)[..., 0])


def test_a_bmp_keeps_its_alpha(tmp_path):
    pixels = np.dstack([photo(0), photo(1)[..., 0]])
    write_picture(tmp_path / "a.bmp", Picture(pixels))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.bmp").pixels, pixels)


def test_a_planar_deep_tiff_is_refused_rather_than_misread(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((3, 8, 8), np.uint16), photometric="rgb", planarconfig="separate")
    with pytest.raises(UnreadableError, match="planes"):
        read_picture(tmp_path / "a.tif")


def test_heic_round_trip(tmp_path):
    pytest.importorskip("pillow_heif", reason="needs the heic extra").register_heif_opener()
    source = save(tmp_path / "a.HEIC", photo(0), exif=exif(6), quality=95)
    picture = read_picture(source)
    assert np.abs(picture.pixels - np.rot90(photo(0), -1).astype(int)).mean() < 5
    write_picture(tmp_path / "b.heic", picture)
    assert np.abs(read_rgb(tmp_path / "b.heic") - picture.pixels.astype(int)).mean() < 3


def test_heic_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UnreadableError, match=r"a\.heic.*`heic` extra"):
        read_picture(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_truncated_files_are_refused(tmp_path, suffix, share):
    path = save(tmp_path / f"cut{suffix}", photo(0))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableError, match="cut"):
        read_picture(path)


@pytest.mark.parametrize("side", [16_000, 60_000])
@pytest.mark.filterwarnings("ignore")
def test_huge_pictures_are_refused_from_their_header(tmp_path, side, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 200_000_000)
    data = bytearray(save(tmp_path / "a.png", photo(0)).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UnreadableError, match="250 megapixels"):
        read_picture(tmp_path / "a.png")


def test_further_pages_are_not_dropped_silently(tmp_path):
    path = save(tmp_path / "a.tif", photo(0), save_all=True, append_images=[Image.fromarray(photo(1))])
    with pytest.raises(UnreadableError, match="several frames"):
        read_picture(path)


def test_listing_is_natural_and_survives_link_loops(tmp_path):
    for name in ("10.JPG", "2.png", "sub/1.png", ".hidden/1.png", "._2.png"):
        save(tmp_path / name, photo(0, 2, 2))
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in list_images(tmp_path)] == [
        "2.png",
        "10.JPG",
        "sub/1.png",
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(RuntimeError), atomic(tmp_path / "a") as partial:
        partial.write_text("half")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
