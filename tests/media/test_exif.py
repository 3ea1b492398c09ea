import numpy as np
import pytest
from helpers import photo
from PIL import ExifTags, TiffTags

from prrn_jax.media.exif import Tag, Tags
from prrn_jax.media.images import Picture, read_picture, write_picture
from prrn_jax.media.metadata import exif_tags

NAME, IFD = ExifTags.Base, ExifTags.IFD


def camera_exif(order, padding=1):
    own = {
        NAME.CameraOwnerName: Tag("Zoë".encode(), TiffTags.ASCII),
        NAME.UserComment: Tag(b"UNICODE\0" + "雨".encode(f"utf-16-{order[0]}e"), TiffTags.UNDEFINED),
        NAME.MakerNote: Tag(b"x" * padding, TiffTags.UNDEFINED),
        NAME.ExposureBiasValue: Tag(0.5, TiffTags.SIGNED_RATIONAL),
        IFD.Interop: Tag({1: Tag("R98", TiffTags.ASCII)}),
    }
    place = {ExifTags.GPS.GPSLatitude: Tag((48, 6, 1.5), TiffTags.RATIONAL)}
    main = {
        NAME.Copyright: Tag("© Wer".encode()),
        NAME.Orientation: Tag(6),
        IFD.Exif: Tag(own),
        IFD.GPSInfo: Tag(place),
    }
    return Tags(main, order).as_exif()


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize(("suffix", "padding"), [(".tif", 1), (".avif", 1), (".webp", 1), (".png", 70_000)])
def test_a_cameras_tags_keep_their_text_types_and_nesting(tmp_path, order, suffix, padding):
    pixels = photo(0) * np.uint16(256) if suffix == ".tif" else photo(0)
    write_picture(tmp_path / f"a{suffix}", Picture(pixels, 6, camera_exif(order, padding)))
    between = read_picture(tmp_path / f"a{suffix}")
    assert np.abs(between.pixels - pixels.astype(float)).mean() < 4
    lost = write_picture(tmp_path / "b.jpg", between)
    assert lost == (["its EXIF tag MakerNote"] if padding > 1 else [])

    block = read_picture(tmp_path / "b.jpg").exif
    tags = exif_tags(block)
    assert tags[NAME.Orientation] == 6
    assert tags[NAME.Copyright].encode("latin-1").decode() == "© Wer"
    assert tags.get_ifd(IFD.Exif)[NAME.CameraOwnerName].encode("latin-1").decode() == "Zoë"
    assert tags.get_ifd(IFD.Exif)[NAME.UserComment][8:].decode(f"utf-16-{Tags.of(block).order[0]}e") == "雨"
    assert tags.get_ifd(IFD.Interop) == {1: "R98"}
    assert tags.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (48, 6, 1.5)
    types = {key: tag.type for key, tag in Tags.of(block).directory[IFD.Exif].value.items()}
    assert (types[NAME.UserComment], types[NAME.ExposureBiasValue]) == (TiffTags.UNDEFINED, TiffTags.SIGNED_RATIONAL)


def test_an_avif_whose_exif_disagrees_on_the_orientation_keeps_its_text(tmp_path):
    block = camera_exif("little")
    upright = block.replace(b"\x12\x01\3\0\1\0\0\0\6", b"\x12\x01\3\0\1\0\0\0\1")
    write_picture(tmp_path / "a.avif", Picture(photo(0), 1, upright))
    (tmp_path / "a.avif").write_bytes((tmp_path / "a.avif").read_bytes().replace(upright[6:], block[6:]))
    assert block[6:] in (tmp_path / "a.avif").read_bytes()
    found = read_picture(tmp_path / "a.avif")
    assert exif_tags(found.exif)[NAME.Orientation] == found.orientation == 1
    assert "© Wer".encode() in found.exif
