"""Things that look like rain. Clean photos have few, and a model that never saw them would remove them."""

import cv2
import numpy as np

_BOLD_TEXTURE = 0.025  # stars, or anything fainter, would be rain itself once drawn out


def _add_lamps(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lights with a glow, in a row."""
    rows, columns = np.indices(image.shape[:2], np.float32)
    radius, glow, colour = np.exp(rng.uniform(0.3, 2.3)), rng.uniform(0.7, 2.0), rng.uniform((0.9, 0.5, 0.2), 1)
    place, step = rng.uniform(0.2, 0.8, 2) * len(image), rng.normal(0, (2, 6)) * radius + (0, 2 * radius)
    for y, x in place + np.arange(rng.integers(1, 4))[:, None] * step:
        light = rng.uniform(1.2, 3) * (1 + ((rows - y) ** 2 + (columns - x) ** 2) / radius**2) ** -(glow + 0.5)
        image = image + light[..., None] * colour
    return image.astype(np.float32)


def _tiled(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bit of the crop repeated over a wall or floor, in perspective: what is regular is not rain."""
    size = len(image)
    top, left = rng.integers(size // 2, size=2)
    bit = image[top:, left:][: rng.integers(2, size // 2 + 2), : rng.integers(2, size // 2 + 2)]
    bit = np.clip(bit.mean() + (bit - bit.mean()) * rng.uniform(1, 3), 0, 1)
    period = np.exp(rng.uniform(np.log(4), np.log(40), 2))
    cell = cv2.resize(bit, (2 * period).astype(int).tolist(), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:  # a frame or joint
        cell[: rng.integers(0, len(cell) // 2)] = cell[:, : rng.integers(1, cell.shape[1] // 2)] = rng.random() ** 2
    if rng.random() < 0.35:  # slats, ribs or louvres
        cell = np.ascontiguousarray(cell[-1:])
    view = np.vstack([cv2.getRotationMatrix2D((0, 0), rng.normal(0, 30), 1), [*rng.uniform(-0.17, 0.3, 2) / size, 1]])
    view[0, 1] += rng.normal(0, 0.4)
    wall = cv2.warpPerspective(
        cell, view, (2 * size, 2 * size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_WRAP
    )
    share = rng.uniform(0.6, 1)
    return (share * cv2.resize(wall, (size, size), interpolation=cv2.INTER_AREA) + (1 - share) * image).astype("f4")


def _turned(rows: np.ndarray, columns: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Each place along and across a line at this angle from vertical."""
    return rows * np.cos(angle) + columns * np.sin(angle), columns * np.cos(angle) - rows * np.sin(angle)


def _add_posts(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poles, railings or wires. Unlike a streak, each is opaque and even along its length, and ends bluntly."""
    size, upright = len(image), rng.random() < 0.75
    angle = np.radians(rng.normal(0, 2.5) if upright else rng.uniform(20, 160))
    rows, columns = np.indices((size, size), np.float32) - size / 2
    along, across = _turned(rows, columns, angle)
    width = np.exp(rng.uniform(0.6, 2.6) if upright else rng.uniform(-0.3, 1.6))
    across += rng.uniform(-0.4, 0.4) * size + (0 if upright else rng.normal(0, 0.1) * along**2 / size)
    if rng.random() < 0.3:  # a row of them
        period = width * rng.uniform(2, 9) + 2
        across = np.where(
            abs(across) < period * (rng.integers(1, 9) + 0.5), (across + period / 2) % period - period / 2, size
        )
    top, bottom = (rng.uniform(0.05, 0.5) * size if rng.random() < 0.3 else size for _ in range(2))
    inside = np.minimum(np.minimum(along + top, bottom - along), width / 2 - abs(across))
    if rng.random() < 0.25:  # an arm or rail
        inside = np.maximum(inside, np.minimum(0.4 * width - abs(along + top % size), rng.uniform(4, 40) - abs(across)))
    cover = np.clip(inside + 0.5, 0, 1).astype(np.float32)
    if rng.random() < 0.3:  # parts of the scene stand in front
        level = cv2.GaussianBlur(image[..., rng.integers(3)], (0, 0), 1.5)
        cover *= np.clip(40 * rng.choice([1, -1]) * (level - np.median(level)) + 2, 0, 1)
    cover = cv2.GaussianBlur(cover, (0, 0), rng.uniform(0.3, 1.1))[..., None]
    behind = float((cover * image).mean() / max(cover.mean(), 1e-6))
    paler = behind + (1 - behind) * (0.06 + 0.94 * rng.random() ** 2)  # often by little, as in haze
    brightness = paler if rng.random() < 0.85 else rng.uniform(0, 0.3)
    lit = 1 - rng.uniform(0, 0.5) * np.clip(across / width - rng.uniform(-0.5, 0.5), -1, 1) ** 2
    colour = brightness * lit[..., None] * (1 - rng.uniform(0, 0.3, 3) * rng.random() ** 2)
    return (image + cover * (colour - image)).astype(np.float32)


def _add_markings(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dashes of paint in a line, as on a road. Unlike a streak, each is opaque and has corners."""
    size, angle = len(image), np.radians(rng.normal(0, 22))
    rows, columns = np.indices((size, size), np.float32) - rng.uniform(0.15, 0.85, (2, 1, 1)) * size
    along, across = _turned(rows, columns, angle)
    width = np.exp(rng.uniform(1.1, 2.7))
    length = width * rng.uniform(1.8, 6)
    period = length * rng.uniform(1.4, 3.5)
    from_middle = (rows + period / 2) % period - period / 2  # the ends lie level, as perspective has them
    inside = np.minimum(
        width * (1 + rng.uniform(0, 0.5) * along / size) / 2 - abs(across), length / 2 - abs(from_middle)
    )
    cover = cv2.GaussianBlur(np.clip(inside + 0.5, 0, 1), (0, 0), rng.uniform(0.3, 0.9))[..., None]
    road = image + rng.random() ** 0.5 * (rng.uniform(0.15, 0.6) + 0.15 * (image - image.mean()) - image)
    paint = rng.uniform(min(road.mean() + 0.2, 0.9), 1) * np.array([1, 1, 1] if rng.random() < 0.8 else [1, 0.85, 0.3])
    return (road + cover * (paint - road)).astype(np.float32)


def _graded(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A gradient, straight or round, as in a sky, a backdrop or a graphic. Little or none of the crop shows."""
    rows, columns = np.indices(image.shape[:2], np.float32) / len(image) - rng.normal(0.5, 0.15, (2, 1, 1))
    angle = rng.choice([rng.integers(4) * np.pi / 2, rng.uniform(0, 2 * np.pi)])
    along = rows * np.cos(angle) + columns * np.sin(angle) if rng.random() < 0.75 else np.hypot(rows, columns) - 0.4
    share = along / np.exp(rng.uniform(-1, 0.6)) + 0.5
    if rng.random() < 0.5:  # it turns back, as the light on a fold or a column does
        peak = rng.uniform(0.5, 1) * share.max()
        share = np.minimum(share, peak - (share - peak) * np.exp(rng.uniform(0, 3))) / max(peak, 0.3)
    share = np.clip(share, 0, 1)[..., None] ** np.exp(rng.normal(0, 0.4))
    if rng.random() < 0.3:  # in bands
        share = np.rint(share * (bands := rng.integers(3, 24))) / bands
    ends = np.clip(rng.normal([[0.1], [0.9]], 0.2, (2, rng.choice([1, 3]))), 0, 1)
    dark, bright = ends if rng.random() < 0.7 else ends[::-1]
    return (dark + share * (bright - dark) + rng.choice([0, 0.3 * rng.random()]) * (image - image.mean())).astype("f4")


def _outlined(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dark, with light along its edges, as under neon or a back light. Unlike rain, such lines follow the things."""
    level = cv2.GaussianBlur(image.mean(-1), (0, 0), np.exp(rng.uniform(-0.4, 1)))
    across, down = cv2.Scharr(level, -1, 1, 0), cv2.Scharr(level, -1, 0, 1)
    edges = np.hypot(across, down) if rng.random() < 0.7 else np.maximum(across + rng.normal(0, 0.7) * down, 0)
    edges = np.minimum(edges / (np.percentile(edges[::3], 99.5) + 0.05), 1) ** rng.uniform(1, 2.5)
    light = rng.uniform(0.3, 1) * (1 - rng.uniform(0, 0.8, 3) * rng.random() ** 3)
    return (0.6 * rng.random() ** 2 * image + edges[..., None] * light).astype(np.float32)


def _drawn_out(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Its texture stretched into grain, as of bark, hair, reeds or a curtain, which is as often dark as bright."""
    size, green = len(image), image[..., 1]
    if np.median(abs(green - cv2.blur(green, (9, 9)))) < _BOLD_TEXTURE:
        return image
    view = cv2.getRotationMatrix2D((size / 2, size / 2), rng.normal(0, 15), 1) * [[1], [1 / rng.uniform(2, 6)]]
    view[1, 2] += rng.uniform(0, size / 2)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, view, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)


_CHANCES = {
    _tiled: 0.09,
    _drawn_out: 0.15,
    _outlined: 0.04,
    _graded: 0.08,
    _add_markings: 0.04,
    _add_posts: 0.16,
    _add_lamps: 0.05,
}


def with_decoys(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square float picture, which at times has become one of these things, or has gained some."""
    for add, chance in _CHANCES.items():
        image = add(image, rng) if rng.random() < chance else image
    return image
