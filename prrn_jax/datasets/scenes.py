"""Built-in scenes with true depth: streets and fields, full of thin structures that are not rain."""

import cv2
import numpy as np

_OVERSAMPLE = 2
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)


class _Painter:
    """Paints from back to front. Positions are (x, y) in shares of the side, thicknesses in final pixels."""

    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng, self.side = rng, size * _OVERSAMPLE
        self.image = np.zeros((self.side, self.side, 3), np.uint8)
        self.depth = np.ones((self.side, self.side), np.float32)
        self.night = rng.random() < 0.15

    def colour(self, low: float = 0.05, high: float = 0.95, *, hue: object = 0.0) -> np.ndarray:
        tint = self.rng.normal(size=3) * self.rng.choice([0.02, 0.08, 0.2])
        level = self.rng.uniform(low, high) * (0.35 if self.night else 1)
        return np.clip(255 * level * (1 + tint + np.asarray(hue)), 0, 255)

    def noise(self, cells: int, *, octaves: int) -> np.ndarray:
        total = self.rng.normal(size=(cells, cells)).astype(np.float32)
        for octave in range(1, octaves):
            total = cv2.pyrUp(total)
            total += 0.65**octave * self.rng.standard_normal(total.shape, np.float32)
        return cv2.resize(total, (self.side, self.side), interpolation=cv2.INTER_CUBIC)[..., None]

    def _fixed(self, points: object) -> np.ndarray:
        return np.round(np.asarray(points) * self.side * 16).astype(np.int32)

    def fill(self, points: object, colour: np.ndarray, depth: float) -> None:
        cv2.fillPoly(self.image, [self._fixed(points)], colour.tolist(), cv2.LINE_AA, 4)
        cv2.fillPoly(self.depth, [self._fixed(points)], depth, cv2.LINE_8, 4)

    def stroke(self, points: object, colour: np.ndarray, thickness: float, depth: float | None = None) -> None:
        pen = max(1, round(thickness * _OVERSAMPLE))
        cv2.polylines(self.image, [self._fixed(points)], False, colour.tolist(), pen, cv2.LINE_AA, 4)
        if depth is not None:
            cv2.polylines(self.depth, [self._fixed(points)], False, depth, pen, cv2.LINE_8, 4)


def _sky_and_ground(p: _Painter, horizon: float) -> None:
    rows = np.linspace(0, 1, p.side, dtype=np.float32)[:, None, None]
    sky = p.colour(0.5, 0.9, hue=p.rng.uniform(0, 0.3) * np.array([-1, -0.2, 0.6])) * (1 + 0.3 * rows)
    sky = sky + p.noise(3, octaves=5) * p.rng.uniform(0, 16)
    ground = p.colour(0.15, 0.55, hue=p.rng.integers(2) * np.array([-0.15, 0.15, -0.4]))
    ground = ground * (1 + 0.06 * p.noise(4, octaves=4) + p.rng.uniform(0, 0.12) * p.noise(p.side // 6, octaves=2))
    p.image[:] = np.clip(np.where(rows < horizon, sky, ground), 0, 255)
    p.depth[:] = np.clip((1 - rows[..., 0]) / (1 - horizon), 0, 1)
    vanishing, paint = p.rng.uniform(0, 1), p.colour(0.5, 1)
    for foot in np.linspace(-1.5, 2.5, p.rng.integers(0, 24)):
        p.stroke([(vanishing, horizon), (foot, 1)], paint, p.rng.uniform(0.5, 2))


def _building(p: _Painter, base: float, depth: float) -> None:
    rng = p.rng
    left, width, height = rng.uniform(-0.3, 0.9), rng.uniform(0.2, 0.8), rng.uniform(0.25, 1.1)
    inset, lean, rise = (
        rng.uniform(0, 0.3) * width * rng.integers(2),
        rng.normal() * 0.08,
        rng.normal() * 0.12,
    )
    top = base - height
    corners: list[tuple[float, float]] = [(left + inset + lean, top + rise), (left + width - inset + lean, top - rise)]
    corners += [(left + width, base), (left, base)]
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    projection = cv2.getPerspectiveTransform(square, np.array(corners, np.float32))

    def on_wall(points: object) -> np.ndarray:
        return cv2.perspectiveTransform(np.asarray(points, np.float32)[None], projection)[0]

    wall, glass, frame = p.colour(0.1, 0.9), p.colour(0.05, 0.6, hue=(-0.1, 0, 0.15)), p.colour(0.3, 1)
    p.fill(corners, wall, depth)
    columns, floors = (max(2, round(side * rng.uniform(10, 60))) for side in (width, height))
    if rng.random() < 0.75:
        pane, variety = rng.uniform(0.25, 0.95, 2), rng.uniform(0, 0.5)
        for cell in np.ndindex(columns, floors):
            lit = rng.random() < (0.3 if p.night else 0.02)
            colour = np.array([255, 225, 160]) * rng.uniform(0.5, 1) if lit else glass * (1 + variety * rng.normal())
            p.fill(on_wall(((square - 0.5) * pane + 0.5 + cell) / (columns, floors)), colour, depth)
    for axis, count in enumerate((columns * int(rng.integers(1, 3)), floors)):
        if rng.random() < 0.6:
            thickness = rng.uniform(0.4, 1.8)
            for at in np.linspace(0, 1, count + 1):
                p.stroke(on_wall(np.roll([(at, 0), (at, 1)], axis, 1)), frame * rng.uniform(0.85, 1), thickness)
    if rng.random() < 0.5:
        text = "".join(rng.choice(list("AEHIKLMNRTVWilltr117/ "), rng.integers(4, 14)))
        at = (on_wall([rng.uniform(0.1, 0.6, 2)])[0] * p.side).astype(int).tolist()
        ink = rng.uniform(150, 255, 3).tolist()
        cv2.putText(p.image, text, at, int(rng.choice(_FONTS)), rng.uniform(0.6, 2), ink, 2, cv2.LINE_AA)


def _tree(p: _Painter, base: float, depth: float) -> None:
    rng, bark, leaf = p.rng, p.colour(0.05, 0.7), p.colour(0.15, 0.55, hue=(-0.2, 0.25, -0.45))
    leafy = rng.random() < 0.6
    branches = [(np.array([rng.uniform(0, 1), base]), 0.0, rng.uniform(0.08, 0.2), 5.0)]
    while branches:
        start, angle, length, thickness = branches.pop(0)
        end = start + length * np.array([np.sin(angle), -np.cos(angle)])
        p.stroke([start, end], bark, thickness, depth)
        if thickness > 0.5:
            branches += [(end, angle + rng.normal(turn, 0.25), length * 0.72, thickness * 0.62) for turn in (-0.4, 0.4)]
        elif leafy:
            for centre in end + rng.normal(0, 0.022, (14, 2)):
                p.fill(centre + rng.normal(0, 0.007, (4, 2)), leaf * rng.uniform(0.4, 1.6), depth)


def _fence(p: _Painter, base: float, depth: float) -> None:
    rng, colour = p.rng, p.colour()
    height, tilt, thickness = rng.uniform(0.08, 0.4), rng.normal() * 0.06, rng.uniform(0.5, 2)
    leans = (-0.7 * height, 0.7 * height) if rng.random() < 0.3 else (rng.normal() * 0.01,)
    for x in np.linspace(-0.2, 1.2, rng.integers(25, 110)):
        for lean in leans:
            p.stroke([(x, base + tilt * x), (x + lean, base + tilt * x - height)], colour, thickness, depth)
    for level in (0.05, 0.95):
        p.stroke([(x, base + tilt * x - level * height) for x in (0, 1)], colour, 1.5 * thickness, depth)


def _mast(p: _Painter, base: float, depth: float) -> None:
    rng, colour = p.rng, p.colour()
    x, top = rng.uniform(0, 1), base - rng.uniform(0.3, 0.9)
    p.stroke([(x, base), (x, top)], colour, rng.uniform(1, 4), depth)
    t, stayed, reach = np.linspace(0, 1, 24), rng.random() < 0.5, rng.uniform(0.2, 0.8)
    for k in range(rng.integers(2, 10)):
        for side in (-1, 1):
            fall = t * (base - top - 0.02 * k) if stayed else 0.3 * t * (1.1 - t)
            span = reach * (1 - k / 10) if stayed else 1.2
            p.stroke(np.stack([x + side * span * t, top + 0.02 * k + fall], 1), colour, rng.uniform(0.4, 1), depth)


def _grass(p: _Painter, base: float, depth: float) -> None:
    rng, t = p.rng, np.linspace(0, 1, 6)
    colour, centre = p.colour(0.3, 0.75, hue=(rng.uniform(-0.3, 0.2), 0.15, -0.45)), rng.uniform(0, 1)
    for _ in range(rng.integers(80, 400)):
        x = rng.normal(centre, 0.2) + rng.normal(0, 0.03) * t**2
        y = base + rng.normal(0, 0.03) - rng.uniform(0.03, 0.16) * t
        p.stroke(np.stack([x, y], 1), colour * rng.uniform(0.4, 1.5), rng.uniform(0.4, 1.2), depth)


def make_scene(seed: int, size: int = 384) -> tuple[np.ndarray, np.ndarray]:
    """Scene number `seed`: 8-bit RGB, and depth in [0, 1] with 1 the farthest."""
    rng = np.random.default_rng([seed, 0x5CE4E])
    painter, horizon = _Painter(rng, size), rng.uniform(0.4, 0.8)
    _sky_and_ground(painter, horizon)
    props = (_tree, _fence, _mast, _grass)
    things = [(rng.uniform(0.45, 0.95), _building) for _ in range(rng.integers(1, 7))]
    things += [(rng.uniform(0.05, 0.6), props[rng.integers(len(props))]) for _ in range(rng.integers(2, 6))]
    for depth, paint in sorted(things, key=lambda thing: -thing[0]):
        paint(painter, 1 - depth * (1 - horizon), depth)
    light = 1 + 0.09 * painter.noise(3, octaves=3) + 0.015 * painter.noise(size // 8, octaves=3)
    image = cv2.resize(painter.image * light, (size, size), interpolation=cv2.INTER_AREA)
    depth_map = cv2.resize(painter.depth, (size, size), interpolation=cv2.INTER_AREA)
    return np.clip(image, 0, 255).round().astype(np.uint8), depth_map
