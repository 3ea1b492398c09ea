"""NIQE (Mittal, Soundararajan and Bovik 2013), computed as the authors' MATLAB release does."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from einops import rearrange
from scipy.special import gammaln

from prrn_jax.metrics.brisque import asymmetric_fit, grey_levels, halved, normalised

BLOCK = 96
_FEATURES = 36


@dataclass(frozen=True)
class Pristine:
    """The distribution of the features of undamaged photos."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Pristine":
        """From the release's `modelparameters.mat`."""
        from scipy.io import loadmat, matlab

        try:
            with path.open("rb") as file:
                arrays = loadmat(file)
        except matlab.MatReadError as error:
            raise ValueError(error) from error
        return cls(arrays["mu_prisparam"].reshape(_FEATURES), arrays["cov_prisparam"].reshape(_FEATURES, _FEATURES))


def _block_features(block: np.ndarray) -> list[float]:
    def fit(values: np.ndarray) -> list[float]:
        """The shape, the mean, and the scale of each side."""
        shape, mean, *variances = asymmetric_fit(values)
        return [shape, mean, *np.sqrt(np.multiply(variances, np.exp(gammaln(1 / shape) - gammaln(3 / shape))))]

    shape, _, left, right = fit(block)
    products = (block * np.roll(block, shift, (0, 1)) for shift in ((0, 1), (1, 0), (1, 1), (1, -1)))
    return [shape, (left + right) / 2, *(value for product in products for value in fit(product))]


def niqe(rgb: np.ndarray, pristine: Pristine) -> float | None:
    """The score of 8-bit RGB, lower being better; None unless it has two blocks of 96 pixels that are not flat."""
    rows, columns = (side // BLOCK for side in rgb.shape[:2])
    if rows * columns < 2:
        return None
    grey, scales = grey_levels(rgb)[: rows * BLOCK, : columns * BLOCK], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for image in (grey, halved(grey)):
            blocks = rearrange(normalised(image, cv2.BORDER_REPLICATE), "(y i) (x j) -> (y x) i j", y=rows, x=columns)
            scales.append([_block_features(block) for block in blocks])
    features = np.hstack(scales)
    whole = features[np.isfinite(features).all(1)]
    if len(whole) < 2:
        return None
    apart = pristine.mean - np.nanmean(features, 0)
    return float(np.sqrt(apart @ np.linalg.pinv((pristine.covariance + np.cov(whole.T)) / 2) @ apart))
