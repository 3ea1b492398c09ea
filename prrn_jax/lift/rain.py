"""Telling a frame's rain from all else in which it differs from its ground. Levels are grey levels of 255."""

from typing import NamedTuple

import cv2
import numpy as np

from prrn_jax.lift.ground import Ground
from prrn_jax.media.flow import grey

_RAIN_LEVEL = 280.0  # that a streak would have if it hid its ground
_CORE, _RIM = 2.2, 0.8  # above the ground, where the neighbours agree on it: a patch has a core, and a fainter rim
_LEAST_CORE = 4  # pixels
_SKY = 150  # against ground this bright, a drop can be dark


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), sigma)


def _squared_gradient(plane: np.ndarray) -> np.ndarray:
    """As a complex number: its size is the energy, and its angle twice the direction."""
    smooth = _blurred(plane, 0.8)
    return (cv2.Scharr(smooth, -1, 1, 0, scale=1 / 32) + 1j * cv2.Scharr(smooth, -1, 0, 1, scale=1 / 32)) ** 2


def _patches(excess: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Labels of the connected patches that stand out. What moves leaves a dark patch beside its bright one."""
    excess, shadow = _blurred(excess, 0.8), _blurred(np.maximum(-excess, 0), 3)
    unrest = _blurred(doubt, 1.5) + 2 * shadow
    count, labels = cv2.connectedComponents((excess > _RIM + 0.6 * unrest).astype(np.uint8))
    cores = np.bincount(labels[excess > _CORE + 1.6 * unrest], minlength=count)
    has_core = cores >= np.maximum(_LEAST_CORE, 0.04 * np.bincount(labels.ravel(), minlength=count))
    return labels * has_core[labels]


class _Slopes(NamedTuple):
    """Squared gradients of the frame's difference from its ground, and of the ground."""

    energy: np.ndarray
    across: np.ndarray  # by how much more of that lies across the fall than along it
    texture: np.ndarray
    texture_across: np.ndarray


def _like_rain(labels: np.ndarray, difference: np.ndarray, slopes: _Slopes) -> np.ndarray:
    """The patches that lie along the fall where the ground does not, or on ground too plain to have made them.

    Rain has little colour of its own, so it darkens no channel much.
    """
    channels = np.array([np.bincount(labels.ravel(), difference[..., n].ravel()) for n in range(3)])
    energy, across, texture, texture_across = (np.bincount(labels.ravel(), plane.ravel()) for plane in slopes)
    kept = (across > 0.5 * energy) & (texture_across < 0.5 * energy) | (texture < 0.15 * energy)
    kept &= channels.min(0) > -0.1 * channels.max(0)
    kept[0] = False
    return kept[labels]


def _flicker(excess: np.ndarray) -> np.ndarray:
    """The slow part of a difference, which comes from exposure, light or compression."""
    small = cv2.resize(np.clip(excess, -12, 12), [-(-n // 4) for n in excess.shape[::-1]], interpolation=cv2.INTER_AREA)
    middle = cv2.medianBlur(np.rint(10 * small + 128).astype(np.uint8), 15).astype(np.float32)
    return cv2.resize(_blurred((middle - 128) / 10, 2), excess.shape[::-1])


def _dense_share(slopes: _Slopes) -> np.ndarray:
    """Where rain is too dense for patches, all the difference is rain: it is combed along the fall, on plain ground."""
    energy, across, texture = _blurred(slopes.energy, 6), _blurred(slopes.across, 6), _blurred(slopes.texture, 2.5)
    combed = np.clip((across / (energy + 0.02) - 0.2) / 0.2, 0, 1)
    return combed * np.clip(2 - texture / (2 * energy + 0.5), 0, 1)


def without_rain(frame: np.ndarray, ground: Ground) -> np.ndarray:
    """The frame with the ground in the place of its rain. All other pixels stay as they are, with their grain."""
    level = grey(ground.rgb)
    difference = frame - ground.rgb - _flicker(grey(frame) - level)[..., None]
    excess = grey(difference)
    bright, changed, fixed = _patches(excess, ground.doubt), _squared_gradient(excess), _squared_gradient(level)
    energy, texture = np.abs(changed), _blurred(np.abs(fixed), 1.5)
    votes = changed / (1 + energy + texture) * np.where(bright, 1, 0.1)
    fall = np.exp(1j * np.angle(votes.sum())).astype(np.complex64)
    slopes = _Slopes(energy, (changed / fall).real, texture, (fixed / fall).real)

    dark = (
        _like_rain(_patches(-excess, ground.doubt), -difference, slopes) & (level > _SKY) & (_blurred(texture, 2) < 0.5)
    )
    patches = cv2.dilate((_like_rain(bright, difference, slopes) | dark).astype(np.float32), np.ones((3, 3)))
    share = np.minimum(1.5 * _blurred(patches, 0.8), 1) * np.clip(3 - _blurred(ground.doubt, 1) / 5, 0, 1)
    share = np.maximum(share, _dense_share(slopes))
    return np.clip(np.rint(frame - share[..., None] * difference), 0, 255).astype(np.uint8)


def rain_amount(rainy: np.ndarray, target: np.ndarray) -> float:
    """The mean of a pair's rain above the level of noise. A few bright things count for little."""
    return float(np.clip(grey(rainy) - grey(target) - _CORE, 0, 10).mean())


def rain_layer(rainy: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The opacity of a pair's rain, as 8-bit grey."""
    ground = grey(target)
    return np.rint(255 * np.clip((grey(rainy) - ground) / (_RAIN_LEVEL - ground), 0, 1)).astype(np.uint8)
