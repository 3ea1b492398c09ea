"""Perceptual hashes, which recognise a photo after rescaling, recompression or added rain."""

from collections.abc import Sequence

import cv2
import numpy as np

MATCH_DISTANCE = 8  # bits of 64 by which two copies of a photo may differ


def fingerprint(rgb: np.ndarray) -> int:
    """Which of a thumbnail's 64 lowest frequencies are above their median."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    low = cv2.dct(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA))[:8, :8]
    return int.from_bytes(np.packbits(low > np.median(low)).tobytes())


def is_among(candidate: int, known: Sequence[int]) -> bool:
    """Whether a photo is one of the known ones."""
    return bool((np.bitwise_count(np.array(known, np.uint64) ^ np.uint64(candidate)) <= MATCH_DISTANCE).any())
