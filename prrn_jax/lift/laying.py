"""New rain from lifted layers."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.random import Generator

_MOST_GAIN = 10.0  # beyond which a faint layer's compression would show
_MIXTURES = {
    ("falling",): 0.48,
    ("falling", "spray"): 0.14,
    ("falling", "dashes"): 0.1,
    ("dashes",): 0.11,
    ("spray",): 0.07,
    ("threads",): 0.05,
    ("threads", "spray"): 0.05,
}


def rainy_corner(layer: np.ndarray, size: Sequence[int], rng: Generator) -> tuple[int, int]:
    """The wettest of a few places, since lifting misses the rain in some."""
    corners = rng.integers(np.maximum(np.subtract(layer.shape, size), 0) + 1, size=(3, 2)).tolist()
    return tuple(max(corners, key=lambda at: np.minimum(layer[at[0] :, at[1] :][: size[0] : 2, : size[1]], 8).sum()))


def _part(layer: np.ndarray, side: int, zoom: float, stretch: float, rng: Generator) -> np.ndarray:
    height, width = max(round(side / zoom / stretch), 2), max(round(side / zoom), 2)
    top, left = rainy_corner(layer, (height, width), rng)
    part = layer[top : top + height, left : left + width].astype(np.float32) / 255
    part = np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])), "wrap")
    part = cv2.resize(part, (side, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    return cv2.resize(part, (side, side), interpolation=cv2.INTER_AREA if height > side else cv2.INTER_LINEAR)


def _patterns_of(
    kind: str, layers: Sequence[np.ndarray], size: int, tilt: float, rng: Generator
) -> Iterator[np.ndarray]:
    """Endless squares of one kind of rain, not yet limited to full opacity."""
    scale, stretch = np.exp(rng.normal(-0.05, 0.5)).clip(0.4, 3.2), np.exp(rng.uniform(-0.2, 1.4) * rng.random())
    scatter, count = 1.5, rng.choice([1, 2, 3, 6], p=[0.25, 0.3, 0.25, 0.2])
    if kind == "spray":  # short, since long lines that go every way are twigs and wires
        scale, stretch, scatter, count = rng.uniform(0.5, 1.5), rng.uniform(0.2, 0.6), 50, rng.integers(3, 7)
    elif kind == "threads":
        scale, stretch = rng.uniform(1, 3.5), rng.uniform(2, 7)
    elif kind == "dashes":
        scale, stretch, scatter, count = rng.uniform(0.45, 1), rng.uniform(0.25, 0.6), 6, rng.integers(2, 7)
    peak = max(float(np.percentile(layers[0][::3], 99.9)) / 255, 1e-3)
    gain = min(np.exp(rng.uniform(np.log(0.13), np.log(0.95))) / peak, _MOST_GAIN)

    def sheet(layer: np.ndarray) -> np.ndarray:
        angle = rng.normal(tilt, scatter)
        side = int(size * (abs(np.cos(np.radians(angle))) + abs(np.sin(np.radians(angle))))) + 2
        turning = cv2.getRotationMatrix2D((side / 2, side / 2), angle, 1)
        turning[:, 2] -= (side - size) / 2
        part = _part(layer, side, scale * rng.uniform(0.8, 1.2), stretch, rng)
        return cv2.warpAffine(part, turning, (size, size), flags=cv2.INTER_CUBIC) * rng.uniform(0.5, 1)

    while True:
        pattern = np.sum([sheet(layers[number]) for number in rng.integers(len(layers), size=count)], 0)
        yield np.maximum(pattern - 0.3 / 255, 0) * gain


def laid_patterns(layers: Sequence[np.ndarray], size: int, rng: Generator) -> Iterator[np.ndarray]:
    """Endless squares of one rain, from parts of these layers: scaled, drawn out, tilted and made stronger.

    Most fall as they did. Some are spray, which flies every way; some the long threads that run off a roof; and some
    the dense dashes that a fast shutter makes of distant rain. Kinds come together too: what falls also splashes.
    """
    kinds = list(_MIXTURES)[rng.choice(len(_MIXTURES), p=list(_MIXTURES.values()))]
    tilt, mirror = rng.normal(0, rng.choice([8, 28], p=[0.7, 0.3])), rng.choice([1, -1])
    for patterns in zip(*(_patterns_of(kind, layers, size, tilt, rng) for kind in kinds), strict=True):
        yield np.tanh(np.sum(patterns, 0)[:, ::mirror]).astype(np.float32)
