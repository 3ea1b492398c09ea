"""The reported metrics, in float64, on 8-bit RGB pictures at their own size. None stands for no score."""

from collections.abc import Callable

import cv2
import numpy as np

from prrn_jax.metrics import fidelity
from prrn_jax.metrics.brisque import MIN_SIDE, grey_levels

PSNR_CAP = 50.0  # where a mean must not be ruled by an untouched picture


def luma(rgb: np.ndarray) -> np.ndarray:
    """BT.601 luma on 16 to 235, unrounded."""
    return 16 + rgb @ (np.array([65.481, 128.553, 24.966]) / 255)


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """Infinite for equal pictures."""
    error = np.square(np.subtract(a, b, dtype=np.float64)).mean()
    return float(10 * np.log10(255**2 / error)) if error else float("inf")


def ssim(a: np.ndarray, b: np.ndarray) -> float | None:
    """As `fidelity.ssim`, whose matrices would be too slow and large for whole photos."""
    if min(a.shape[:2]) < fidelity.WINDOW:
        return None
    window, edge = fidelity.gaussian_window(fidelity.WINDOW, fidelity.SIGMA), fidelity.WINDOW // 2

    def blur(plane: np.ndarray) -> np.ndarray:
        return cv2.sepFilter2D(plane, -1, window, window)[edge:-edge, edge:-edge]

    planes = zip(*(np.moveaxis(np.atleast_3d(picture), -1, 0) for picture in (a, b)), strict=True)
    return float(np.mean([fidelity.ssim_map(x / 255, y / 255, blur).mean() for x, y in planes]))


def entropy(rgb: np.ndarray) -> float | None:
    """Bits of the grey-level histogram; None for a flat or tiny picture."""
    counts = np.bincount(grey_levels(rgb).astype(np.uint8).ravel())
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum()) if len(shares) > 1 and min(rgb.shape[:2]) >= MIN_SIDE else None


def clipped(rgb: np.ndarray) -> float:
    """The percentage of pixels that are burnt out: at 254 or more in all channels."""
    return 100 * float((np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]) >= 254).mean())


FULL_REFERENCE: dict[str, Callable[[np.ndarray, np.ndarray], float | None]] = {
    "psnr_y": lambda a, b: psnr(luma(a), luma(b)),
    "ssim_y": lambda a, b: ssim(luma(a), luma(b)),
    "psnr_rgb": psnr,
    "ssim_rgb": ssim,
}
NO_REFERENCE = ("brisque", "entropy")
