import json
from dataclasses import asdict, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from helpers import MINI, finish, photo, photo_model, prrn_of, random_weights, start
from PIL import Image

import prrn_jax
from prrn_jax.cores import Program, core_devices
from prrn_jax.errors import UserError
from prrn_jax.infer import derainer, tiling, workers
from prrn_jax.infer.dehaze import Steadier
from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.model import shape
from prrn_jax.model.atmosphere import lift_haze
from prrn_jax.weights import Weights, load_weights, save_weights
from prrn_jax.weights.file import SHIPPED


@pytest.fixture(scope="module")
def model(weights_file):
    return prrn_jax.load(weights_file)


@pytest.mark.parametrize("seed", range(24))
def test_any_array_comes_back_as_its_kind(model, seed):
    rng = np.random.default_rng(seed)
    dtype, channels = (
        [np.uint8, np.uint16, np.float32, np.float64, np.float16][seed % 5],
        [(), (1,), (3,), (4,)][seed % 4],
    )
    image = from_float(rng.random((*rng.choice([1, 2, 7, 33, 100], 2), *channels)), dtype)
    original = image.copy()
    result = model(image, dehaze=seed % 3 / 2)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert 0 <= to_float(result).min() <= to_float(result).max() <= 1
    np.testing.assert_array_equal(image, original)
    if channels == (4,):
        np.testing.assert_array_equal(result[..., 3], image[..., 3])


def test_all_kinds_give_the_same_picture(model, weights_file):
    image = photo(0)
    expected = model(image).astype(int)
    assert np.abs(expected - image).mean() > 1
    assert np.abs(model(image.astype(np.uint16) * 257) / 257 - expected).max() < 0.51
    assert np.abs(model(jnp.asarray(image / 255)) * 255 - expected).max() < 0.51
    np.testing.assert_array_equal(prrn_jax.derain(Image.fromarray(image), weights_file), expected)


@pytest.mark.parametrize(
    ("mode", "result"), [("L", "L"), ("LA", "LA"), ("RGBA", "RGBA"), ("P", "RGB"), ("CMYK", "RGB")]
)
def test_pil_modes(model, mode, result):
    assert model(Image.fromarray(photo(0)).convert(mode)).mode == result


def test_a_tagged_pil_image_is_derained_upright(model):
    sideways = Image.fromarray(np.rot90(photo(0)))
    sideways.getexif()[0x0112] = 6
    result = model(sideways)
    np.testing.assert_array_equal(result, np.rot90(model(photo(0))))
    assert result.getexif()[0x0112] == 6


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((4, 4, 3), 255.0), "between 0 and 1"),
        (np.full((4, 4), -0.1), "between 0 and 1"),
        (np.array([[0.5, np.nan]]), "NaN"),
        (np.zeros((4, 4), np.int64), "int64"),
        (np.zeros((3, 8, 8), np.uint8), "shape"),
        (np.zeros((0, 8), np.uint8), "shape"),
    ],
)
def test_bad_arrays_are_errors(model, image, message):
    with pytest.raises(ValueError, match=message):
        model(image)


def test_the_pure_function_runs_under_jit_and_vmap(model):
    images = np.stack([photo(n, 37, 50) for n in range(2)]) / np.float32(255)
    results = jax.jit(jax.vmap(lambda image: model.apply(image, dehaze=0.7)))(images)
    np.testing.assert_allclose(results, [model(image, dehaze=0.7) for image in images], atol=1e-4)


@pytest.mark.parametrize("preset", [MINI, shape.TINY], ids=["mini", "tiny"])
def test_tiles_match_the_whole_picture(preset):
    weights, image = random_weights(preset), to_float(photo(0, 151, 203))
    side = 2 * preset.halo + 3 * preset.grid
    assert len(tiling.spans(151, prrn_of(preset), [side])) > 1
    tiled = derainer.Derainer(weights, sides=[side])
    np.testing.assert_allclose(tiled(image), tiled.apply(image), atol=2e-5)


@pytest.mark.parametrize("preset", [shape.PAPER, shape.SMALL, shape.TINY], ids=["paper", "small", "tiny"])
def test_tiles_cover_any_length_in_a_few_sizes(preset):
    sides = tiling.tile_sides(prrn_of(preset))
    assert len(sides) <= 6
    for length in (1, *np.random.default_rng(0).integers(1, 7000, 200).tolist()):
        tiles = tiling.spans(length, prrn_of(preset), sides)
        assert [0, *(tile.keep.stop for tile in tiles)] == [*(tile.keep.start for tile in tiles), length]
        assert all(tile.size in sides and tile.start % preset.grid == 0 for tile in tiles)


@pytest.mark.parametrize("workers", [2, 4])
def test_halved_tiles_cover_the_picture_and_need_no_new_sizes_for_each_picture(workers):
    sides, seen = tiling.tile_sides(prrn_of(shape.SMALL)), set()
    for size in np.random.default_rng(0).integers(1, 1500, (300, 2)).tolist():
        places = tiling.tiles(size, prrn_of(shape.SMALL), sides, workers=workers)
        assert sum(len(range(size[0])[y.keep]) * len(range(size[1])[x.keep]) for y, x in places) == size[0] * size[1]
        assert len(places) > 1 or max(size) <= 800
        seen |= {span.size for place in places for span in place}
    assert len(seen) <= 9


def test_a_tile_to_a_core_gives_the_whole_picture(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "_SMALL_TILE", 0)
    model = derainer.Derainer(random_weights(replace(MINI, widths=(32, 8))), sides=[32, 768])
    pictures = [to_float(photo(n, 30, 700)) for n in range(3)]
    expected = model.apply(np.stack(pictures))
    np.testing.assert_allclose(model(pictures[0]), expected[0], atol=2e-5)
    np.testing.assert_allclose(list(model.each(iter(pictures))), expected, atol=2e-5)


def test_a_program_is_copied_to_each_core_where_no_cache_holds_it():
    cache = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    try:
        program = Program(lambda x: 2 * x, core_devices(3), np.zeros(4, np.float32))
    finally:
        jax.config.update("jax_compilation_cache_dir", cache)
    for device in core_devices(3):
        result = program(device, np.arange(4, dtype=np.float32))
        assert (result.tolist(), result.device) == ([0, 2, 4, 6], device)


def test_dehazing_burns_out_nothing(model):
    ramp = np.broadcast_to(np.linspace(0.3, 0.98, 300, dtype=np.float32)[:, None], (40, 300, 3))
    plain, lifted = model(ramp), model(ramp, dehaze=1)
    assert np.abs(lifted - plain).mean() > 0.005
    assert (lifted <= np.maximum(plain, 0.97) + 2e-4).all()


def test_the_strongest_dehazing_keeps_shadows_apart():
    greys = np.broadcast_to(np.linspace(0.02, 0.7, 50, dtype=np.float32)[:, None], (1, 50, 3))
    lifted = np.asarray(lift_haze(greys, np.broadcast_to(np.float32([1.5, 0.9, 0.9, 0.9, 0]), (1, 50, 5)), 1.0))
    assert lifted.min() > 0
    assert (np.diff(lifted, axis=1) > 0).all()


def test_dehazing_raises_contrast_but_not_grain():
    noise = np.random.default_rng(0).normal(0, 0.01, (40, 40, 3)).astype(np.float32)
    maps = np.broadcast_to(np.float32([np.log(3), 0.5, 0.5, 0.5, 0]), (40, 40, 5))
    dark, light = (np.asarray(lift_haze(grey + noise, maps, 1.0)) for grey in (0.45, 0.55))
    assert light.mean() - dark.mean() == pytest.approx(0.3, abs=0.005)
    assert dark.std() < 1.5 * noise.std()


def test_a_videos_haze_maps_are_steady_until_a_cut():
    steadier, dark = Steadier(), np.full((4, 4, 3), 0.1)
    means = [steadier(np.float32([frame % 2]), dark)[0] for frame in range(60)]
    assert np.abs(np.array(means[20:]) - 0.5).max() < 0.05
    assert steadier(np.float32([2]), 1 - dark)[0] == pytest.approx(2)


def test_dehaze_needs_an_atmosphere_network():
    with pytest.raises(UserError, match="no atmosphere"):
        derainer.Derainer(random_weights())(photo(0), dehaze=1)


def test_weights_round_trip(tmp_path):
    weights = random_weights(atmosphere=True, fingerprints=(1, 2**64 - 1))
    save_weights(tmp_path / "weights.safetensors", weights)
    loaded = load_weights(tmp_path)
    assert (loaded.fingerprints, loaded.parts.keys()) == (weights.fingerprints, weights.parts.keys())
    for name, part in weights.parts.items():
        np.testing.assert_equal(vars(loaded.parts[name]), vars(part))


def test_foreign_newer_and_misshapen_weights_are_refused(tmp_path):
    path = tmp_path / "w.safetensors"
    for metadata, message in ((None, "not a prrn-jax"), ({"format_version": "99"}, "Upgrade")):
        safetensors.numpy.save_file({"x": np.zeros(1)}, path, metadata)
        with pytest.raises(UserError, match=message):
            load_weights(path)
    for change, message in (({"settings": asdict(shape.TINY)}, "another shape"), ({"architecture": "new"}, "Upgrade")):
        save_weights(path, Weights({"streaks": replace(random_weights().parts["streaks"], **change)}), overwrite=True)
        with pytest.raises(UserError, match=message):
            prrn_jax.load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        load_weights(path)


def test_the_shipped_weights_remove_rain_and_leave_dry_photos():
    from skimage import data, draw, filters

    from prrn_jax.metrics.scores import psnr

    assert SHIPPED.stat().st_size < 12e6
    assert "atmosphere" in load_weights().parts
    # Rain from a generator that the weights never saw.
    clean, rain, rng = data.chelsea()[:256, 100:356], np.zeros((320, 320)), np.random.default_rng(0)
    for y, x in rng.integers(0, 280, (150, 2)):
        rows, columns, cover = draw.line_aa(y, x, y + 32, x + 7)
        rain[rows, columns] += cover * rng.uniform(30, 90)
    rainy = np.clip(clean + filters.gaussian(rain, 0.6)[24:280, 12:268, None], 0, 255).astype(np.uint8)
    assert psnr(prrn_jax.derain(rainy), clean) > psnr(rainy, clean) + 3  # the squared error at least halves
    assert psnr(prrn_jax.derain(clean), clean) > 36


@pytest.mark.parametrize("side", [16, 32, 64, 200])
def test_the_shipped_weights_leave_gradients_alone(side):
    rows, columns = np.indices((side, side)) / (side - 1)
    for share in (
        rows,
        columns,
        np.rint(5 * columns) / 5,
        1 - columns,
        np.minimum(columns / 0.9, (1 - columns) / 0.1),
        (rows + columns) / 2,
        1 - np.hypot(rows - 0.5, columns - 0.5),
    ):
        for dark, bright in ((0, 1), ([0.1, 0.2, 0.5], [1, 0.9, 0.7])):
            picture = from_float(dark + share[..., None] * np.subtract(bright, dark) * np.ones(3))
            np.testing.assert_array_equal(prrn_jax.derain(picture), picture)


@pytest.mark.slow
def test_24_megapixels_fit_in_2_gib_and_need_no_training_library(tmp_path):
    Image.fromarray(photo(0, 400, 600)).resize((6000, 4000)).save(tmp_path / "a.jpg")
    sees_all_rain = photo_model(streaks=9, drops=9, size=9).parts["judge"]  # so that every network runs at every scale
    save_weights(tmp_path / "w.safetensors", Weights({**load_weights().parts, "judge": sees_all_rain}))
    code = (
        "import json, re, sys; from prrn_jax.cli.main import main; assert main(sys.argv[1:]) == 0\n"
        "peak = int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])\n"
        "print(json.dumps([peak, sorted({'tensorflow_datasets', 'grain', 'orbax'} & set(sys.modules))]))"
    )
    options = "-o", tmp_path / "b.jpg", "--weights", tmp_path / "w.safetensors", "--dehaze=1"
    printed = finish(start("-c", code, "derain", tmp_path / "a.jpg", *options))
    kibibytes, heavy = json.loads(printed.splitlines()[1])
    assert kibibytes < 2 * 2**20
    assert not heavy
