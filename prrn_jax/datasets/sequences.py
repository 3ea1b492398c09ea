"""A builder of short rainy sequences, each frame with its truth, the photo model's result and its flow."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
import tensorflow_datasets as tfds

from prrn_jax.datasets.base import Builder, Example
from prrn_jax.datasets.motion import footage
from prrn_jax.datasets.shards import Job
from prrn_jax.degrade import RECIPES, Scene, Weather, draw, render
from prrn_jax.errors import import_extra
from prrn_jax.infer.derainer import load
from prrn_jax.lift.laying import laid_patterns
from prrn_jax.media.files import file_digest
from prrn_jax.media.images import shrink
from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.video.clips import Clip, list_clips
from prrn_jax.video.neighbours import flow_between
from prrn_jax.weights import DROPS, JUDGE, STREAKS, load_weights

SIDE, LENGTH = 256, 9
_CAMERA = replace(RECIPES["photo"].camera, jpeg_chance=0.0, grain_chance=0.6, grain=(0.4, 5.0))
_FALLING = replace(RECIPES["photo"], untouched_chance=0.03, camera=_CAMERA)
_ON_GLASS = replace(RECIPES["glass"], camera=_CAMERA)
_draw, _render = jax.jit(draw, static_argnums=1), jax.jit(render)


def _reseeded(weather: Weather, rain: int, grain: int) -> Weather:
    """The same weather with other streaks and other grain. Drops stay where they are on the glass."""

    def moved(effect: Any, step: int) -> Any:
        return effect._replace(seed=np.uint32((int(effect.seed) + 7919 * step) % 2**23))

    falling = {name: moved(getattr(weather, name), rain) for name in ("convolved", "curtain", "blocks")}
    streaks = tuple(moved(population, rain) for population in weather.streaks)
    return weather._replace(streaks=streaks, camera=moved(weather.camera, grain), **falling)


def _rained_on(frames: Sequence[np.ndarray], layers: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The frames with rain and without, as (2, frames, h, w, 3). Slow rain shows in several frames."""
    kind = rng.choice(["fast", "lifted", "slow", "glass"], p=[0.36, 0.42, 0.16, 0.06])
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    weather = jax.device_get(_draw(key, _ON_GLASS if kind == "glass" else _FALLING))
    patterns = laid_patterns(layers, SIDE, rng) if kind == "lifted" and layers else itertools.repeat(None)
    angle, speed = weather.streaks[1].angles.mean(), rng.uniform(2, 30) * (kind == "slow")
    first: Any = Scene.whole(frames[0], np.full((SIDE, SIDE), rng.uniform(0.3, 1), np.float32))
    samples = []
    for number, (frame, pattern) in enumerate(zip(frames, patterns, strict=False)):
        corner = np.float32(np.rint(-number * speed * np.array([np.cos(angle), np.sin(angle)])))
        now = _reseeded(weather, number * (kind != "slow"), number)
        samples.append(_render(first._replace(image=frame, corner=corner), now, pattern)[:2])
    return from_float(np.array(samples).swapaxes(0, 1))


def _under_usual_rain(
    frames: Sequence[np.ndarray], layers: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """The lightest of a few rains. The recipe's often hide the scene in every frame, where neighbours teach nothing."""

    def heaviness(seed: int) -> float:
        return cv2.norm(*_rained_on(frames[:1], layers, np.random.default_rng(seed))[:, 0])

    lightest = min(rng.integers(2**32, size=rng.choice([1, 3, 6], p=[0.25, 0.45, 0.3])), key=heaviness)
    return _rained_on(frames, layers, np.random.default_rng(lightest))


def _compressed(frames: np.ndarray, rate_factor: int) -> np.ndarray:
    av, file = import_extra("av", extra="video", purpose="Training the video network"), io.BytesIO()
    with av.open(file, "w", "h264") as container:
        options = {"crf": str(rate_factor), "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", 30, options, width=SIDE, height=SIDE)
        for frame in (*(av.VideoFrame.from_ndarray(rgb, "rgb24") for rgb in frames), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue()), "r", "h264") as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def _through_a_codec(wet: np.ndarray, dry: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Both compressed. Away from the rain and its smears, the truth is the rainy frame with its own blemishes."""
    rate_factor = int(rng.integers(15, 31))
    rain = np.abs(wet.astype(np.int16) - dry).max(-1).astype(np.float32)
    wet, dry = _compressed(wet, rate_factor), _compressed(dry, rate_factor)
    smeared = np.abs(wet.astype(np.float32) - dry).mean(-1) * (rain.max(0) > 8)
    near = [
        cv2.dilate(np.maximum(now / 2, cv2.blur(smear, (3, 3)) / 2 - 2), np.ones((3, 3)))
        for now, smear in zip(rain, smeared, strict=True)
    ]
    return wet, np.rint(wet + np.clip(near, 0, 1)[..., None] * (dry.astype(np.float32) - wet)).astype(np.uint8)


def _part_of(clip: Clip, length: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Frames of a real clip: a random square of them, at times faster or backwards."""
    step = min(int(rng.choice([1, 1, 2, 3])), max(length // LENGTH, 1))
    start = int(rng.integers(min(max(length - step * LENGTH, 0), 90) + 1))
    frames = list(itertools.islice(clip.frames(), start, start + step * LENGTH, step))
    frames = [shrink(frame, limit) for limit in [int(rng.uniform(0.5, 1) * max(frames[0].shape))] for frame in frames]
    top, left = rng.integers(np.maximum(np.subtract(frames[0].shape[:2], SIDE), 0) + 1)
    parts = [cv2.resize(frame[top : top + SIDE, left : left + SIDE], (SIDE, SIDE)) for frame in frames]
    return [to_float(part) for part in (parts + parts[::-1])[:LENGTH][:: rng.choice([1, -1])]]


class RainySequences(Builder):
    """Short sequences under rendered and lifted rain, with what the photo model of `weights` makes of each frame."""

    def __init__(
        self, *, photos: Any, lifted: Any = None, dry_clips: str | Path = "", weights: str, count: int, **kwargs: Any
    ) -> None:
        """`photos` and `lifted` are the builders of clean photos and of lifted clips."""
        self._photos, self._lifted, self._weights, self._count = photos, lifted, weights, count
        self._clips = list_clips(Path(dry_clips)) if dry_clips else []
        parts = load_weights(weights).parts
        sums = [
            [float(x.sum()) for x in parts[name].params.values()] for name in (STREAKS, DROPS, JUDGE) if name in parts
        ]
        sources = [str(builder.info.full_name) for builder in (photos, lifted) if builder]
        files = [file_digest(file) for clip in self._clips for file in clip.files]
        super().__init__((sources, files, sums, count), **kwargs)

    def _features(self) -> dict[str, Any]:
        frames = tfds.features.Tensor(shape=(LENGTH, SIDE, SIDE, 3), dtype=np.uint8, encoding="bytes")
        flows = tfds.features.Tensor(shape=(LENGTH - 1, SIDE // 2, SIDE // 2, 2), dtype=np.float16, encoding="bytes")
        return {"rainy": frames, "target": frames, "derained": frames, "forwards": flows, "backwards": flows}

    def _jobs(self) -> dict[str, dict[str, Job]]:
        lengths = {clip: clip.length() for clip in self._clips}
        jobs = {}
        for split, count in (("train", self._count), ("test", max(self._count // 25, 2))):
            layers: dict[bytes, list[np.ndarray]] = {}
            for record in self._lifted.records(split, ["clip", "layer"]) if self._lifted else ():
                layers.setdefault(record["clip"], []).append(record["layer"])
            clips = lengths if split == "train" else {}
            make = partial(self._examples, self._photos.records(split, ["clean"]), list(layers.values()), clips)
            jobs[split] = {str(n): Job(partial(make, [n, split == "test"]), SIDE**2) for n in range(count)}
        return jobs

    def _examples(
        self, photos: Sequence[Any], layers: list[list[np.ndarray]], clips: dict[Clip, int], seed: list[int]
    ) -> list[Example]:
        rng = np.random.default_rng(seed)

        def shot() -> list[np.ndarray]:
            if clips and rng.random() < 0.2:
                return _part_of(*list(clips.items())[rng.integers(len(clips))], rng)
            return footage([to_float(photos[n]["clean"]) for n in rng.integers(len(photos), size=3)], SIDE, LENGTH, rng)

        frames, cut = shot(), rng.integers(1, LENGTH)
        frames = frames[:cut] + shot()[cut:] if rng.random() < 0.1 else frames
        wet, dry = _under_usual_rain(frames, layers[rng.integers(len(layers))] if layers else [], rng)
        if rng.random() < 0.08:  # a change of frame rate repeats frames
            wet[1::3], dry[1::3] = wet[0:-1:3], dry[0:-1:3]
        if rng.random() < 0.55:
            wet, dry = _through_a_codec(wet, dry, rng)
        derained = np.array(list(load(self._weights).each(wet)))
        flows = {
            "forwards": [flow_between(one, other) for one, other in itertools.pairwise(derained)],
            "backwards": [flow_between(other, one) for one, other in itertools.pairwise(derained)],
        }
        return [
            {
                "rainy": wet,
                "target": dry,
                "derained": derained,
                **{name: np.array(x, np.float16) for name, x in flows.items()},
            }
        ]
