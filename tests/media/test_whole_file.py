import io
import os
import struct

import numpy as np
import pytest
import tifffile
from helpers import photo, save, save_photos
from PIL import ExifTags, Image, ImageCms, IptcImagePlugin, PngImagePlugin

from prrn_jax.infer.derainer import Derainer
from prrn_jax.media.images import Picture, UnreadableError, read_picture, read_rgb, write_picture
from prrn_jax.media.metadata import exif_tags
from prrn_jax.media.pixels import to_float

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
IPTC = b"\x1c\x02\x78\x00\x07Regen!!"
MOTION = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><r:Description '
    b'xmlns:G="http://ns.google.com/photos/1.0/camera/" xmlns:d="urn:d" G:MicroVideoOffset="9" '
    b'd:title="Sturm"/></r:RDF></x:xmpmeta>'
)


@pytest.fixture
def derain(prrn, weights_file):
    return lambda *arguments, **options: prrn("derain", "--weights", weights_file, *arguments, **options)


def tagged(orientation=1, **fields):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, **{ExifTags.Base[name]: x for name, x in fields.items()}})
    return tags.tobytes()


def jpeg_of(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), options.pop("format", "JPEG"), **options)
    return file.getvalue()


@pytest.mark.parametrize("seed", range(42))
def test_format_depth_and_metadata_together_are_kept_or_named(tmp_path, seed):
    rng, suffixes = np.random.default_rng(seed), [".jpg", ".png", ".tif", ".webp", ".avif", ".heic", ".bmp"]
    first, second = suffixes[seed % 6], suffixes[seed % 7]
    if ".heic" in (first, second):
        pytest.importorskip("pillow_heif", reason="needs the heic extra")
    deep, orientation = rng.random() < 0.5, int(rng.integers(1, 9))
    pixels = photo(seed, *rng.integers(60, 90, 2)) * (np.uint16(257) if deep else np.uint8(1))
    given = Picture(pixels, orientation, tagged(orientation, Artist="Wer"), PROFILE, b"<x>Titel</x>", IPTC, (b"Notiz",))
    lost = write_picture(tmp_path / f"a{first}", given)
    lost += write_picture(tmp_path / f"b{second}", read_picture(tmp_path / f"a{first}"))
    found = read_picture(tmp_path / f"b{second}")
    assert np.abs(to_float(found.pixels) - to_float(pixels)).mean() < (
        1e-6 if {first, second} <= {".png", ".tif"} else 0.02
    )
    assert (found.pixels.dtype == np.uint16) == (deep and not {first, second} & {".jpg", ".webp", ".bmp"})
    kept = {
        "its EXIF": exif_tags(found.exif).get(ExifTags.Base.Artist) == "Wer",
        "its colour profile": found.profile == PROFILE,
        "its XMP": found.xmp == given.xmp,
        "its IPTC": found.iptc == IPTC,
        "its comments": found.comments == given.comments,
    }
    assert sorted(lost) == sorted(name for name, there in kept.items() if not there)


def test_png_chunks_stay(derain, tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_text("Copyright", "Wer")
    info.add_itxt("Title", "雨", zip=True)
    info.add(b"gAMA", struct.pack(">I", 100_000))
    info.add(b"cICP", bytes([12, 13, 0, 1]))
    derain(save(tmp_path / "a.png", photo(0), pnginfo=info), "-o", tmp_path / "b.png")
    assert Image.open(tmp_path / "b.png").info == {"Copyright": "Wer", "Title": "雨", "gamma": 1.0}
    assert b"cICP" + bytes([12, 13, 0, 1]) in (tmp_path / "b.png").read_bytes()
    assert "its text (Copyright, Title); its gamma" in derain(tmp_path / "a.png", "-o", tmp_path / "b.jpg").err


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_premultiplied_tiff_looks_the_same(tmp_path, dtype):
    top = np.iinfo(dtype).max
    tifffile.imwrite(
        tmp_path / "a.tif", np.full((8, 8, 4), [0.1 * top, 0.2 * top, 0.4 * top, 0.5 * top], dtype), extrasamples=[1]
    )
    np.testing.assert_allclose(to_float(read_picture(tmp_path / "a.tif").pixels[0, 0]), [0.2, 0.4, 0.8, 0.5], atol=0.01)


@pytest.mark.parametrize("preview_first", [False, True])
def test_a_tiff_gives_its_full_page_and_keeps_its_iptc_and_compression(derain, tmp_path, preview_first):
    full, iptc = photo(0).astype(np.uint16) * 257, [(33723, "I", 3, np.frombuffer(IPTC, "<u4").tolist(), True)]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for preview in (preview_first, not preview_first):
            file.write(
                full[::4, ::4] if preview else full, subfiletype=int(preview), extratags=iptc, compression="zlib"
            )
    np.testing.assert_array_equal(read_picture(tmp_path / "a.tif").pixels, full)
    derain(tmp_path / "a.tif", "-o", tmp_path / "b.tif")
    assert IptcImagePlugin.getiptcinfo(Image.open(tmp_path / "b.tif")) == {(2, 120): b"Regen!!"}
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert file.pages[0].compression == 8
        np.testing.assert_array_equal(file.asarray(), read_picture(tmp_path / "b.tif").pixels)
    derain(tmp_path / "a.tif", "-o", tmp_path / "b.jpg")
    assert Image.open(tmp_path / "b.jpg").info["jfif_unit"] == 0


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_a_raw_files_preview_is_not_passed_off_as_the_photo(derain, tmp_path, name):
    tifffile.imwrite(tmp_path / name, photo(0), subfiletype=1, extratags=[(50706, "B", 4, (1, 4, 0, 0), True)])
    assert "RAW" in derain(tmp_path / name, "-o", tmp_path / "b.jpg", status=1).err


def test_the_thumbnail_shows_the_new_picture(tmp_path):
    old = jpeg_of(photo(1, 24, 32), quality=90)
    entries = struct.pack("<H" + "HHII" * 2 + "I", 2, 513, 4, 1, 44, 514, 4, 1, len(old), 0)
    exif = b"Exif\0\0II*\0" + struct.pack("<IHI", 8, 0, 14) + entries + old
    write_picture(tmp_path / "a.jpg", Picture(photo(0), exif=exif))
    new = Image.open(tmp_path / "a.jpg").info["exif"]
    assert new[:50] == exif[:50]
    assert np.abs(np.asarray(Image.open(io.BytesIO(new[50:]))) - photo(0)[::2, ::2].astype(int)).mean() < 8


def test_a_motion_clip_and_a_second_picture_are_kept_or_named(derain, tmp_path):
    second = Image.fromarray(photo(1))
    (tmp_path / "a.jpg").write_bytes(
        jpeg_of(photo(0), format="MPO", save_all=True, append_images=[second], comment=b"\xff\xd9")
    )
    (tmp_path / "m.jpg").write_bytes(jpeg_of(photo(0), xmp=MOTION, comment="Notiz") + b"ftypmp42!")
    derain(tmp_path / "a.jpg", tmp_path / "m.jpg", "-o", tmp_path / "out", "--quality=97")
    before, after = Image.open(tmp_path / "a.jpg"), Image.open(tmp_path / "out/a.jpg")
    assert sum(entry["Size"] for entry in after.mpinfo[0xB002]) == (tmp_path / "out/a.jpg").stat().st_size
    for image in (before, after):
        image.seek(1)
    np.testing.assert_array_equal(after, before)
    assert (tmp_path / "out/m.jpg").read_bytes().endswith(b"\xff\xd9ftypmp42!")
    assert [Image.open(tmp_path / "out/m.jpg").info[key] for key in ("xmp", "comment")] == [MOTION, b"Notiz"]
    assert "motion clip" in derain(tmp_path / "m.jpg", "-o", tmp_path / "m.png").err
    xmp = read_picture(tmp_path / "m.png").xmp
    assert b"Sturm" in xmp
    assert b"MicroVideo" not in xmp


def test_what_does_not_fit_a_jpeg_is_named_and_the_rest_is_written(tmp_path):
    large = Picture(photo(0), exif=tagged(ImageDescription="x" * 70_000, Artist="Wer"), xmp=b"y" * 70_000)
    assert write_picture(tmp_path / "a.jpg", large) == ["its EXIF tag ImageDescription", "its XMP, which is too large"]
    assert Image.open(tmp_path / "a.jpg").getexif()[ExifTags.Base.Artist] == "Wer"


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".avif"])
@pytest.mark.parametrize("quality", [50, 92])
def test_a_lossy_file_keeps_its_quality_and_about_its_size(tmp_path, suffix, quality):
    source, target = save(tmp_path / f"a{suffix}", photo(0, 200, 300), quality=quality), tmp_path / f"b{suffix}"
    picture = read_picture(source)
    write_picture(target, picture)
    assert 0.95 < target.stat().st_size / source.stat().st_size < 2.2
    errors = [
        np.square(read_rgb(path) - truth.astype(float)).mean()
        for path, truth in ((source, photo(0, 200, 300)), (target, picture.pixels))
    ]
    assert errors[1] < errors[0]


def test_a_lossless_webp_stays_lossless(tmp_path):
    write_picture(tmp_path / "b.webp", read_picture(save(tmp_path / "a.webp", photo(0), lossless=True)))
    np.testing.assert_array_equal(read_rgb(tmp_path / "b.webp"), photo(0))


def test_a_heic_of_several_pictures_is_refused(tmp_path):
    heif = pytest.importorskip("pillow_heif", reason="needs the heic extra")
    file = heif.from_pillow(Image.fromarray(photo(0)))
    file.add_from_pillow(Image.fromarray(photo(1)))
    file.save(tmp_path / "a.hif")
    with pytest.raises(UnreadableError, match="several"):
        read_picture(tmp_path / "a.hif")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444])
def test_a_private_file_stays_private(derain, tmp_path, mode):
    save(tmp_path / "a.png", photo(0)).chmod(mode)
    derain(tmp_path / "a.png", "-o", tmp_path / "b.jpg")
    assert (tmp_path / "b.jpg").stat().st_mode & 0o077 & ~mode == 0
    assert os.access(tmp_path / "b.jpg", os.W_OK)


def test_no_one_file_ends_a_batch_and_what_is_passed_over_is_named(derain, tmp_path, monkeypatch):
    save_photos(tmp_path / "in", ["1.png", "3.avif", "4.gif"])
    save(tmp_path / "in/2.png", photo(0, 20, 20))
    real = Derainer.photo

    def failing(self, pixels, *arguments, **options):
        if len(pixels) == 20:
            raise MemoryError
        return real(self, pixels, *arguments, **options)

    monkeypatch.setattr(Derainer, "photo", failing)
    printed = derain(tmp_path / "in", "-o", tmp_path / "out", status=1)
    assert "2.png: there is not enough memory" in printed.err
    assert "4.gif" in printed.out
    assert sorted(path.name for path in tmp_path.glob("out/*")) == ["1.png", "3.avif"]


def test_what_a_format_cannot_hold_is_refused_before_the_work(derain, tmp_path, monkeypatch):
    monkeypatch.delattr(Derainer, "photo")
    assert "16,383" in derain(save(tmp_path / "a.png", photo(0, 2, 17000)), "-o", tmp_path / "a.webp", status=1).err
    assert "standard output" in derain(tmp_path / "a.png", "-o", "-", status=1).err
