"""Contact sheets."""

from collections.abc import Sequence

import numpy as np


def contact_sheet(rows: Sequence[Sequence[np.ndarray]], *, cell: int | None = None, gap: int = 4) -> np.ndarray:
    """8-bit RGB pictures in a grid, each cut to its central `cell` pixels, since shrinking would hide the rain."""

    def centre(picture: np.ndarray) -> np.ndarray:
        top, left = (max(0, (side - (cell or side)) // 2) for side in picture.shape[:2])
        return picture[top:, left:][:cell, :cell]

    cells = [[centre(picture) for picture in row] for row in rows]
    height, width = (max(picture.shape[axis] for row in cells for picture in row) + gap for axis in (0, 1))
    sheet = np.full((len(cells) * height - gap, max(map(len, cells)) * width - gap, 3), 255, np.uint8)
    for y, row in enumerate(cells):
        for x, picture in enumerate(row):
            sheet[y * height :, x * width :][: picture.shape[0], : picture.shape[1]] = picture
    return sheet
