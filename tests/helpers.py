"""Pictures, weights and commands for the tests."""

import json
import os
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from prrn_jax.degrade import RECIPES
from prrn_jax.model.architectures import find_network
from prrn_jax.model.shape import ModelShape
from prrn_jax.weights import Part, Weights

ROOT = Path(__file__).parents[1]
# Every feature of `small`, at a size that compiles quickly.
MINI = ModelShape(
    unshuffle=2,
    levels=(0, 1, 0),
    widths=(6, 8),
    windows=((), (2,)),
    heads=2,
    convs=2,
    miam_level=0,
    miam_width=2,
    residual=True,
    detail_gain=2.0,
)
# Overrides that make `teacher:tiny` compile in a few seconds.
QUICK = {
    "model.levels": (0,),
    "model.widths": (4,),
    "model.miam_width": 2,
    "model.windows": ((),),
    "data.crop": 16,
}


def photo(seed, height=48, width=64):
    """8-bit RGB with structure at several scales."""
    rng = np.random.default_rng(seed)
    layers = [cv2.resize(rng.normal(size=(n, n, 3)), (width, height), interpolation=cv2.INTER_CUBIC) for n in (4, 12)]
    grain = rng.normal(size=(height, width, 3))
    return np.clip(120 + 40 * layers[0] + 15 * layers[1] + 3 * grain, 0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_photos(folder, names, first_seed=0, **size):
    for seed, name in enumerate(names, first_seed):
        save(folder / name, photo(seed, **size))
    return folder


def rainy_clip(pan=0, count=13, streaks=14):
    """Frames with new streaks in each, and the same frames without."""
    ground, rng = photo(0, 120, 160 + pan * count), np.random.default_rng(0)
    ground = cv2.GaussianBlur(ground, (0, 0), 2) // 2 + 30
    dry = [ground[:, pan * n :][:, :160].copy() for n in range(count)]
    rainy = [frame.copy() for frame in dry]
    for frame in rainy:
        for y, x in rng.integers(10, (95, 145), (streaks, 2)):
            frame[y : y + 16, x : x + 2] += 25
    return rainy, dry


def save_clip(folder, frames):
    for number, frame in enumerate(frames):
        save(folder / f"{number}.png", frame)
    return folder


def shaken(params, seed=0, amount=0.05):
    """Weights in which nothing is zero any more."""
    rng = np.random.default_rng(seed)
    return {name: (value + amount * rng.normal(size=value.shape)).astype(np.float32) for name, value in params.items()}


def prrn_of(shape):
    return find_network("prrn", asdict(shape))


def random_params(shape=MINI, seed=0):
    return shaken(prrn_of(shape).init(seed), seed)


def random_weights(shape=MINI, seed=0, *, atmosphere=False, fingerprints=()):
    trained_on = {"recipe": asdict(RECIPES["wide"]), "target": "rain_free"}
    parts = {"streaks": Part("prrn", asdict(shape), random_params(shape, seed), trained_on)}
    if atmosphere:
        parts["atmosphere"] = Part("atmosphere", {}, shaken(find_network("atmosphere").init(0), amount=0.02))
    return Weights(parts, fingerprints)


def photo_model(streaks=0.0, drops=0.0, size=0.0):
    """Random weights with every network of the cascade. These numbers are added to its judge's verdicts."""
    parts = dict(random_weights(replace(MINI, steered=True)).parts)
    for name in ("drops", "judge"):
        parts[name] = Part(name, {}, shaken(find_network(name).init(0), amount=0.004))
    parts["judge"].params["decide.bias"] += np.float32([streaks, drops, 0.5, 0, size])
    return Weights(parts)


def flags(overrides):
    return [f"--config.{name}={value}" for name, value in overrides.items()]


def start(*arguments, devices=1, **options):
    """Start Python in a new process."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def finish(process, status=0):
    out, err = process.communicate(timeout=900)
    assert process.returncode == status, err
    return out + err


def metrics(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
