import itertools

import cv2
import numpy as np
import pytest
from helpers import flags, metrics, photo, rainy_clip, random_weights, save_clip, shaken

import prrn_jax
from prrn_jax.datasets.sequences import LENGTH, SIDE
from prrn_jax.infer.derainer import Derainer
from prrn_jax.infer.frames import with_neighbours
from prrn_jax.metrics.scores import psnr
from prrn_jax.model.architectures import find_network
from prrn_jax.model.video import unstacked
from prrn_jax.sources.sequences import FrameStacks
from prrn_jax.video.neighbours import flow_between
from prrn_jax.weights import Part, Weights, load_weights


@pytest.fixture(scope="module")
def weights():
    video = Part("video", {}, shaken(find_network("video").init(0), amount=0.02))
    return Weights({**random_weights().parts, "video": video})


def stacks_of(rainy, dry):
    stacks = []
    results = list(
        with_neighbours(zip(rainy, dry, strict=True), lambda stack: stacks.append(stack) or stack[..., :3], 1)
    )
    assert len(results) == len(rainy)
    return stacks


@pytest.mark.parametrize("count", [2, 3, 9])
def test_neighbours_are_aligned_and_their_opposites_stand_in_for_missing_ones(count):
    dry = [photo(0, 90, 200)[:, 3 * n :][:, :121].copy() for n in range(count)]
    stacks = stacks_of([frame + 9 for frame in dry], dry)
    for frame, stack in zip(dry, stacks, strict=True):
        assert stack.shape == (90, 121, 30)
        for start in range(6, 30, 4):
            error = np.abs(stack[..., start : start + 3] - frame.astype(int))
            assert error[:, 12:-12].mean() < 1
    if count == 9:
        assert np.abs(stacks[4][..., 26:29] - dry[4].astype(int))[:, :6].mean() < 2


def test_dry_frames_pass_and_memory_is_flat():
    drawn, frame = itertools.count(), photo(0)
    results = with_neighbours(((frame, frame) for _ in drawn), None, 2)
    assert all(result is frame for result in itertools.islice(results, 50))
    assert next(drawn) < 65


@pytest.mark.parametrize("seed", range(6))
def test_any_frames_come_back_as_many_and_as_their_kind(weights, seed):
    rng = np.random.default_rng(seed)
    dtype, channels = [np.uint8, np.uint16, np.float32][seed % 3], [(3,), (), (4,)][seed // 2]
    sizes = [tuple(rng.choice([1, 9, 70], 2))] * seed + [(20, 30)] * 2
    frames = [(rng.random((*size, *channels)) * (1 if seed % 3 == 2 else 255)).astype(dtype) for size in sizes]
    results = list(Derainer(weights).frames(iter(frames)))
    assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in frames]
    np.testing.assert_equal(list(Derainer(weights).frames(frames, strength=0)), frames)


def test_tiles_match_and_weights_with_no_video_part_go_frame_by_frame(weights, weights_file):
    frames = rainy_clip(1, 4)[0]
    whole, alone = list(Derainer(weights).frames(frames)), list(prrn_jax.derain_frames(frames, weights_file))
    np.testing.assert_equal(alone, [prrn_jax.derain(frame, weights_file) for frame in frames])
    assert np.abs(np.subtract(whole, alone, dtype=int)).mean() > 0.3
    assert np.abs(np.subtract(whole, list(Derainer(weights, sides=[144]).frames(frames)), dtype=int)).max() <= 1


def test_an_unsure_photo_model_changes_only_its_results_and_only_where_it_acted():
    dry = np.tile(photo(0, SIDE, SIDE) // 2 + 60, (LENGTH, 1, 1, 1))
    rainy, still = dry.copy(), np.zeros((LENGTH - 1, SIDE // 2, SIDE // 2, 2), np.float16)
    rainy[:, :, ::4] += 20
    record = {"rainy": rainy, "derained": dry, "target": dry, "forwards": still, "backwards": still}
    given, taken = [0, 1, 2, *range(9, 30, 4)], []
    for seed in range(30):
        (sure, truth), (unsure, same) = (
            FrameStacks([], 32, chance).cut(record, np.random.default_rng(seed)) for chance in (0, 1)
        )
        wet = sure[..., 0] != truth[..., 0]
        np.testing.assert_equal([unsure[..., given], unsure[~wet], same], [sure[..., given], sure[~wet], truth])
        taken.append((sure[wet, :1] - unsure[wet][:, [3, *range(6, 30, 4)]].astype(int)).mean(0) / 20)
    assert np.min(taken) >= 0
    assert (np.min(taken, 0) < 0.3).all()
    assert (np.max(taken, 0) > 1.3).all()


def test_unlike_neighbours_range_from_near_to_far_and_leave_the_frame_and_its_truth():
    frames = np.tile(photo(0, SIDE, SIDE), (LENGTH, 1, 1, 1))
    still = np.zeros((LENGTH - 1, SIDE // 2, SIDE // 2, 2), np.float16)
    record = {"rainy": frames, "derained": frames, "target": frames, "forwards": still, "backwards": still}
    distances = []
    for seed in range(30):
        (alike, truth), (unlike, same) = (
            FrameStacks([], 64, unlike_chance=chance).cut(record, np.random.default_rng(seed)) for chance in (0, 1)
        )
        np.testing.assert_equal([unlike[..., :6], same, unlike.dtype], [alike[..., :6], truth, np.uint8])
        distances.append(np.abs(unlike[..., 6:] - alike[..., 6:].astype(int)).mean())
    assert min(distances) < 1.5 < 6 < max(distances)


def test_a_neighbour_that_stands_in_for_a_missing_one_stays_its_copy_in_training():
    rainy = np.array([photo(seed, SIDE, SIDE) for seed in range(LENGTH)])
    still = np.zeros((LENGTH - 1, SIDE // 2, SIDE // 2, 2), np.float16)
    record = {"rainy": rainy, "derained": rainy // 2, "target": rainy, "forwards": still, "backwards": still}

    def copies(chance, seed):
        neighbours = unstacked(FrameStacks([], 32, chance, chance).cut(record, np.random.default_rng(seed))[0])[2:]
        return [np.array_equal(*neighbours[n : n + 2]) for n in (0, 2, 4)]

    plain = [copies(0, seed) for seed in range(30)]
    assert [copies(1, seed) for seed in range(30)] == plain
    assert [True] * 3 in plain
    assert [False] * 3 in plain


@pytest.mark.slow
def test_the_video_network_learns_in_the_one_trainer(prrn, photos, weights_file, tmp_path):
    pytest.importorskip("av", reason="needs the video extra")
    rainy, dry = rainy_clip()
    folders = {
        "sequences": photos,
        "clips": save_clip(tmp_path / "wet", rainy),
        "dry_clips": save_clip(tmp_path / "dry", dry),
    }
    settings = {f"data.{kind}_dir": folder for kind, folder in folders.items()}
    settings |= {"init_from": weights_file, "data.sequences": 12, "data.scenes": 2, "data.crop": 32, "train.steps": 150}
    prrn("train", "--config=video", "--workdir", tmp_path / "run", *flags(settings))
    assert load_weights(tmp_path / "run").parts.keys() == {"streaks", "atmosphere", "video"}
    assert metrics(tmp_path / "run")[-1]["val_psnr"] > metrics(tmp_path / "run")[-1]["val_photo_psnr"] + 1


def test_the_shipped_weights_gain_from_neighbours_and_keep_what_moves():
    from skimage import data

    rng, scene, dry, rainy = np.random.default_rng(0), data.chelsea(), [], []
    for number in range(7):
        dry.append(scene[20:244, 100 + 2 * number :][:, :224].copy())
        cv2.circle(dry[-1], (30 + 25 * number, 60), 7, (250, 250, 245), -1, cv2.LINE_AA)
        rain = np.zeros((224, 224), np.uint8)
        for x, y in rng.integers(-20, 224, (110, 2)).tolist():
            cv2.line(rain, (x, y), (x + 7, y + 32), rng.uniform(30, 90), 1, cv2.LINE_AA)
        rainy.append(cv2.add(dry[-1], cv2.GaussianBlur(rain, (0, 0), 0.6)[..., None].repeat(3, -1)))
    together, alone = list(prrn_jax.derain_frames(rainy))[3], prrn_jax.derain(rainy[3])
    assert psnr(together, dry[3]) > psnr(alone, dry[3]) + 1
    assert together[57:64, 102:109].mean() > 235


@pytest.mark.parametrize("ground", [0, 120])
def test_flow_on_featureless_ground_does_not_follow_faint_traces_of_rain(ground):
    frames = np.full((2, 128, 128, 3), ground, np.uint8)
    frames[0, 40:80, 60:64] += 2
    frames[1, 40:80, 66:70] += 2
    assert np.abs(flow_between(*frames)).max() < 0.5
