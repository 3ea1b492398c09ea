"""Between a frame's YCbCr planes and the upright RGB pictures that a network is shown.

Only the change goes back into the planes. So a dry pixel keeps its very values, and colour neither shifts nor moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from av.video.reformatter import ColorRange

from prrn_jax.media import pixels as px
from prrn_jax.video.reading import orientation

PQ, HLG = 16, 18  # FFmpeg's numbers for transfer curves
# Luma's shares of red and blue, by FFmpeg's number for a matrix. Others are BT.601's.
_SHARES = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_WHITE = 203  # nits, of white paper in HDR (ITU-R BT.2408)
_KNEE = 0.5  # of that, above which the highlights are squeezed
Planes = list[np.ndarray]


def planes_of(frame: Any) -> Planes:
    """Views of a planar frame's samples."""
    kind = np.dtype("u1" if frame.format.components[0].bits == 8 else "<u2")
    return [
        np.frombuffer(plane, kind).reshape(-1, plane.line_size // kind.itemsize)[: plane.height, : plane.width]
        for plane in frame.planes
    ]


def _nits(signal: np.ndarray, transfer: int) -> np.ndarray:
    """ITU-R BT.2100, with HLG on a display of 1,000 nits."""
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return 1000 * scene**1.2
    power = signal ** (32 / 2523)
    return 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)


@cache
def _tone_tables(transfer: int) -> tuple[np.ndarray, np.ndarray]:
    """From 16 bits of an HDR signal to 16 bits that look like an ordinary picture's, and back to the signal."""
    signal = np.linspace(0, 1, 2**16)
    light = _nits(signal, transfer) / _WHITE
    knee = signal[np.searchsorted(light, _KNEE)]
    shown = np.where(signal < knee, light ** (1 / 2.2), np.interp(signal, (knee, 1), (_KNEE ** (1 / 2.2), 1)))
    return px.from_float(shown, np.uint16), np.interp(signal, shown, signal).astype(np.float32)


@dataclass(frozen=True)
class Colour:
    """How a video's frames hold their pictures. An interlaced frame holds two, whose rows are `fields`."""

    to_planes: np.ndarray  # the 3x4 matrix from RGB signals in [0, 1] to the samples
    bits: int
    transfer: int
    orientation: int
    fields: tuple[slice, ...]

    @classmethod
    def of(cls, frame: Any, fields: tuple[slice, ...]) -> "Colour":
        """Of a planar YCbCr frame."""
        red, blue = _SHARES.get(frame.colorspace, (0.299, 0.114))
        luma, bits = np.array([red, 1 - red - blue, blue]), frame.format.components[0].bits
        rows = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
        full, unit = frame.color_range == ColorRange.JPEG, 2 ** (bits - 8)
        spans = np.full(3, 2**bits - 1) if full else unit * np.array([219, 224, 224])
        offsets = unit * np.array([0 if full else 16, 128, 128])
        return cls(np.column_stack([spans[:, None] * rows, offsets]), bits, frame.color_trc, orientation(frame), fields)

    def pictures(self, frame: Any) -> list[np.ndarray]:
        """The frame, or its fields in their order, as upright RGB of 8 or 16 bits."""
        hdr = self.transfer in (PQ, HLG)
        top, kind = (255, cv2.CV_8U) if self.bits == 8 and not hdr else (65535, cv2.CV_16U)
        to_rgb = top * np.linalg.inv(np.vstack([self.to_planes, [0, 0, 0, 1]]))[:3]
        pictures = []
        for rows in self.fields:
            planes = [plane[rows].astype(np.float32) for plane in planes_of(frame)[:3]]
            samples = cv2.merge([cv2.resize(plane, planes[0].shape[::-1]) for plane in planes])
            rgb = cv2.add(cv2.transform(samples, to_rgb), 0, dtype=kind)  # which rounds and clips
            pictures.append(px.upright(_tone_tables(self.transfer)[0][rgb] if hdr else rgb, self.orientation))
        return pictures

    def _signal(self, picture: np.ndarray) -> np.ndarray:
        stored = np.ascontiguousarray(px.as_stored(picture, self.orientation))
        return _tone_tables(self.transfer)[1][stored] if self.transfer in (PQ, HLG) else px.to_float(stored)

    def _add(self, planes: Planes, rows: slice, change: np.ndarray) -> None:
        for plane, amount in zip(planes, cv2.split(change), strict=False):
            amount = cv2.resize(amount, plane[rows].shape[::-1], interpolation=cv2.INTER_AREA)
            plane[rows] = np.clip(np.rint(plane[rows] + amount), 0, 2**self.bits - 1)

    def apply_change(self, frame: Any, before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> None:
        """Change a writable frame as its `pictures` were changed."""
        for rows, old, new in zip(self.fields, before, after, strict=True):
            self._add(
                planes_of(frame), rows, cv2.transform(self._signal(new) - self._signal(old), self.to_planes[:, :3])
            )

    def fill(self, frame: Any, pictures: Sequence[np.ndarray]) -> None:
        """Make a writable frame show other pictures, which are opaque."""
        for number, plane in enumerate(planes_of(frame)):
            plane[:] = 0 if number < 3 else 2**self.bits - 1
        for rows, picture in zip(self.fields, pictures, strict=True):
            self._add(planes_of(frame), rows, cv2.transform(self._signal(picture), self.to_planes))
