"""BRISQUE (Mittal, Moorthy and Bovik 2012), computed as the authors' MATLAB release does."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy.special import gammaln

from prrn_jax.metrics.fidelity import gaussian_window

MIN_SIDE = 16


def grey_levels(rgb: np.ndarray) -> np.ndarray:
    """MATLAB's `rgb2gray` of 8-bit RGB, which rounds."""
    return np.floor(rgb @ np.array([0.298936021293775, 0.587043074451121, 0.114020904255103]) + 0.5)


@dataclass(frozen=True)
class Regressor:
    """A support vector regressor with an RBF kernel."""

    gamma: float
    rho: float
    coefficients: np.ndarray
    vectors: np.ndarray
    ranges: np.ndarray  # each feature's (low, high), which map to -1 and 1

    @classmethod
    def parse(cls, model: str, ranges: str) -> "Regressor":
        """From the texts of libsvm's model and range files."""
        header, body = model.split("SV", 1)
        settings = dict(line.split(maxsplit=1) for line in header.strip().splitlines())
        rows = [line.split() for line in body.strip().splitlines()]
        bounds = np.loadtxt(ranges.splitlines()[2:])[:, 1:]
        if len(rows) != int(settings["total_sv"]) or bounds.shape != (36, 2):
            raise ValueError("it is incomplete")
        vectors = np.zeros((len(rows), len(bounds)))
        for vector, row in zip(vectors, rows, strict=True):
            for index, value in (entry.split(":") for entry in row[1:]):
                vector[int(index) - 1] = float(value)
        coefficients = np.array([float(row[0]) for row in rows])
        return cls(float(settings["gamma"]), float(settings["rho"]), coefficients, vectors, bounds)

    def __call__(self, features: np.ndarray) -> float:
        """The score of a picture's 36 features."""
        low, high = self.ranges.T
        distances = ((self.vectors - (2 * (features - low) / (high - low) - 1)) ** 2).sum(1)
        return float(self.coefficients @ np.exp(-self.gamma * distances) - self.rho)


@cache
def _shapes() -> tuple[np.ndarray, np.ndarray]:
    """The release's grid of generalised Gaussian shapes, and E|x|² / E[x²] for each."""
    shapes = np.arange(200, 10001) / 1000
    return shapes, np.exp(2 * gammaln(2 / shapes) - gammaln(1 / shapes) - gammaln(3 / shapes))


def _symmetric_fit(x: np.ndarray) -> list[float]:
    shapes, ratios = _shapes()
    power = np.square(x).mean()
    return [shapes[np.abs(power / np.abs(x).mean() ** 2 - 1 / ratios).argmin()], power]


def asymmetric_fit(x: np.ndarray) -> list[float]:
    """An asymmetric generalised Gaussian's shape, its mean, and the variance of each side."""
    shapes, ratios = _shapes()
    sides = np.minimum(x, 0), np.maximum(x, 0)
    energies = np.array([np.einsum("ij,ij", side, side) for side in sides])
    variances = energies / [np.count_nonzero(side) for side in sides]
    left, right = np.sqrt(variances)
    skew = left / right
    ratio = (sides[1].sum() - sides[0].sum()) ** 2 / (x.size * energies.sum())
    best = np.abs(ratios - ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2).argmin()
    return [shapes[best], (right - left) * np.sqrt(ratios[best]), *variances]


def halved(image: np.ndarray) -> np.ndarray:
    """MATLAB's `imresize(image, 0.5)`: antialiased bicubic, with mirrored edges."""
    taps = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
    return cv2.sepFilter2D(image, -1, taps, taps, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)[::2, ::2]


def normalised(image: np.ndarray, border: int) -> np.ndarray:
    """Less its local mean, over its local deviation. `border` is OpenCV's way to go on beyond the edges."""
    window = gaussian_window(7, 7 / 6)
    mean, power = (cv2.sepFilter2D(x, -1, window, window, borderType=border) for x in (image, image**2))
    return (image - mean) / (np.sqrt(np.abs(power - mean**2)) + 1)


def features(grey: np.ndarray) -> np.ndarray:
    """The 36 statistics of locally normalised luminance and of its neighbours' products, at two scales."""
    values = []
    for image in (grey, halved(grey)):
        contrast = normalised(image, cv2.BORDER_CONSTANT)
        values += _symmetric_fit(contrast)
        for shift in ((0, 1), (1, 0), (1, 1), (-1, 1)):
            values += asymmetric_fit(contrast * np.roll(contrast, shift, (0, 1)))
    return np.array(values)


def brisque(rgb: np.ndarray, regressor: Regressor) -> float | None:
    """The score of 8-bit RGB, lower being better; None for a flat or tiny picture."""
    grey = grey_levels(rgb)
    if min(grey.shape) < MIN_SIDE or np.ptp(grey) == 0:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        score = regressor(features(grey))
    return score if np.isfinite(score) else None
