"""Dry footage made from photos: a moving camera, and the things in front of it that must not be taken for rain."""

import string
from collections.abc import Callable, Sequence

import cv2
import numpy as np

Layer = Callable[[np.ndarray, float], np.ndarray]  # draws on a float picture, at a time in frames


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _camera(photo: np.ndarray, side: int, rng: np.random.Generator) -> Callable[[float], np.ndarray]:
    """A view of the photo that pans, turns, zooms and shakes, and in which things sway as leaves do."""
    pace = 0.0 if rng.random() < 0.35 else _log_uniform(rng, 0.2, 14)
    start = np.array(photo.shape[1::-1]) * rng.uniform(0.3, 0.7, 2)
    pan, turn, zoom, shake = rng.normal(0, pace, 2), *rng.normal(0, 0.001 * pace, 2), rng.normal(0, 0.2 * pace, 2)
    sway = rng.normal(0, _log_uniform(rng, 0.3, 4), (*[int(rng.integers(4, 20))] * 2, 3)) * (rng.random() < 0.4)
    sway = cv2.resize(sway.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    around = np.indices((side, side)).T.astype(np.float32) - side / 2

    def view(time: float) -> np.ndarray:
        matrix = np.exp(zoom * time) * np.array([[1, -turn * time], [turn * time, 1]])
        places = around @ matrix.T + start + pan * time + shake * np.sin(2 * time)
        places += sway[..., :2] * np.sin(0.7 * time + sway[..., 2:])
        return cv2.remap(photo, places.astype(np.float32), None, cv2.INTER_CUBIC, None, cv2.BORDER_REFLECT)

    return view


def _with_wires(photo: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Bright wires, stems and scratches. In one frame they pass for streaks, but they stay with the scene."""
    cover, size = np.zeros(photo.shape[:2], np.uint8), photo.shape[1::-1]
    slant, scatter = rng.normal(0, 0.4), _log_uniform(rng, 0.02, 1)
    for middle in rng.uniform(0, size, (round(cover.size / side**2 * _log_uniform(rng, 1, 12)), 2)):
        angle = rng.normal(slant, scatter)
        half = _log_uniform(rng, 8, side) * np.array([np.sin(angle), np.cos(angle)])
        ends = np.rint([middle - half, middle + half]).astype(int).tolist()
        cv2.line(cover, *ends, rng.uniform(40, 255), int(rng.choice([1, 1, 2, 3])), cv2.LINE_AA)
    share = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.4, 1.2))[..., None] / np.float32(255)
    return photo + share * (np.float32(rng.uniform(0.7, 1)) - photo)


def _mover(photo: np.ndarray, side: int, rng: np.random.Generator) -> Layer:
    """A cut-out that crosses the picture: a large body, a small bright bird or ball, or a wheel's spokes."""
    kind = rng.choice(["body", "small", "spokes"], p=[0.45, 0.35, 0.2])
    radius = _log_uniform(rng, 3, 12) if kind == "small" else _log_uniform(rng, 15, side / 2.2)
    mask, middle = np.zeros((side, side), np.uint8), side // 2
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(5, 14)))
    corners = middle + radius * rng.uniform(0.5, 1, (len(angles), 1)) * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )
    corners = np.rint(corners).astype(np.int32)
    if kind == "spokes":
        spokes = [np.array([(middle, middle), corner], np.int32) for corner in corners]
        cv2.polylines(mask, spokes, False, 255, int(rng.integers(1, 5)), cv2.LINE_AA)
    elif rng.random() < 0.4:
        cv2.circle(mask, (middle, middle), round(radius), 255, -1, cv2.LINE_AA)
    else:
        cv2.fillPoly(mask, [corners], 255, cv2.LINE_AA)
    skin = _camera(photo, side, rng)(0)
    if kind != "body" and rng.random() < 0.6:
        skin = 0.3 * skin + 0.7 * np.float32(rng.uniform(0.5, 1.1) * rng.uniform(0.8, 1, 3) ** rng.choice([1, 8]))
    cut_out = np.dstack([skin * mask[..., None] / 255, mask / 255]).astype(np.float32)
    start, speed = rng.uniform(-0.4, 0.4, 2) * side, rng.normal(0, _log_uniform(rng, 1, 22), 2) * (1, 0.6)
    spin = rng.normal(0, 12 if kind == "spokes" else 3)

    def draw(picture: np.ndarray, time: float) -> np.ndarray:
        matrix = cv2.getRotationMatrix2D((middle, middle), spin * time, 1)
        matrix[:, 2] += start + speed * time
        moved = cv2.warpAffine(cut_out, matrix, (side, side))
        return picture * (1 - moved[..., 3:]) + moved[..., :3]

    return draw


def _subtitle(side: int, rng: np.random.Generator) -> Layer:
    """Text that shows for a few frames."""
    text, mask = "".join(rng.choice(list(string.ascii_letters + " " * 10), 30)), np.zeros((side, side), np.uint8)
    cv2.putText(mask, text, (5, int(rng.integers(20, side))), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 1.2), 255)
    first, length, cover = rng.integers(-6, 3), rng.integers(1, 9), mask[..., None] / np.float32(255)
    return lambda picture, time: picture + cover * (1 - picture) * (first <= round(time) < first + length)


def _flash(side: int, rng: np.random.Generator) -> Layer:
    """Light for one frame, on all or a part of the scene."""
    lit = cv2.resize(np.maximum(rng.normal(0.4, 0.6, (3, 3)), 0).astype(np.float32), (side, side))[..., None]
    when, strength = rng.integers(-4, 5), _log_uniform(rng, 0.05, 1)
    return lambda picture, time: picture * (1 + strength * lit * (round(time) == when))


def footage(photos: Sequence[np.ndarray], side: int, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`count` float frames, of the first of these float photos with parts of the others in front."""
    view = _camera(_with_wires(photos[0], side, rng) if rng.random() < 0.3 else photos[0], side, rng)
    layers = [_mover(photos[int(rng.integers(1, len(photos)))], side, rng) for _ in range(rng.choice([0, 1, 2, 5]))]
    layers += [effect(side, rng) for effect in (_flash, _subtitle) if rng.random() < 0.12]
    shutter = (-0.15, 0, 0.15) if rng.random() < 0.4 else (0,)

    def at(time: float) -> np.ndarray:
        picture = view(time)
        for layer in layers:
            picture = layer(picture, time)
        return picture

    times = np.arange(count) - count // 2
    return [np.clip(np.mean([at(time + part) for part in shutter], 0), 0, 1).astype(np.float32) for time in times]
