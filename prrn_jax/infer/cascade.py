"""The photo model: which of its networks act on a picture, at which scale, and how much.

It goes from an eighth of the picture's size up to the full size. At each scale the judge looks at what is left, so wide
streaks go where they look ordinary, and fine ones where they show. `whole.py` and `tiled.py` each carry it out.
"""

from collections.abc import Collection
from typing import Any, Protocol

from prrn_jax.model.judge import Verdict
from prrn_jax.model.steering import steering_for
from prrn_jax.weights import DROPS, JUDGE, STREAKS

MOST_HALVINGS = 3
LEAST_AREA = 110_000  # pixels; a picture is not reduced to fewer
_DROPS_AREA = 700_000  # drops are sought from the largest scale with no more pixels than this
_STREAKS_DOUBT = (-0.5, 0.2)  # the judge's logits, between which a network's change fades in
_DROPS_DOUBT = (2.0, 3.0)
# The pixels at which the judge must be surer by one logit: in an icon, shading looks like one streak or one drop.
_TINY_FOR_STREAKS, _TINY_FOR_DROPS = 2000.0, 20_000.0
_BOLD_LOGITS = 3.0  # by which full boldness sways the judge
_WIDE = (1.2, 1.4)  # the size from which streaks are wide enough to be removed from a reduced picture


class Operations(Protocol):
    """What the cascade needs done to a picture, however that is held."""

    def area(self, picture: Any) -> Any:
        """Its pixels."""

    def halvings(self, picture: Any) -> int:
        """How often to reduce it. Scales below `LEAST_AREA` change nothing."""

    def reduced(self, picture: Any) -> Any:
        """See `scales.py`."""

    def carried_up(self, fine: Any, before: Any, after: Any) -> Any:
        """See `scales.py`."""

    def judged(self, picture: Any) -> Verdict:
        """The judge's verdict on its whole cells."""

    def changed(self, picture: Any, part: str, share: Any, steering: Any = None) -> Any:
        """With this share of the change that a network makes."""


def halvings_for(height: int, width: int) -> int:
    """How often a picture of this size can be reduced."""
    areas = (-(-height // 2**n) * -(-width // 2**n) for n in range(1, MOST_HALVINGS + 1))
    return sum(area >= LEAST_AREA for area in areas)


def _rising(value: Any, bounds: tuple[float, float]) -> Any:
    return ((value - bounds[0]) / (bounds[1] - bounds[0])).clip(0, 1)


def _streaks_removed(picture: Any, do: Operations, share: Any, steering: Any, boldness: float) -> Any:
    """Bolder is a second pass, which takes what the first has left and so darkens nothing beyond its ground."""
    once = do.changed(picture, STREAKS, share, steering)
    return do.changed(once, STREAKS, share * boldness, steering) if boldness else once


def _at_scale(picture: Any, do: Operations, parts: Collection[str], level: int, finer: Any, boldness: float) -> Any:
    """Without the rain that lies at this scale. `finer` is the picture at the next one, if there is any."""
    verdict, area = do.judged(picture), do.area(picture)
    drops = verdict.drops + _BOLD_LOGITS * boldness - _TINY_FOR_DROPS / area
    streaks = verdict.streaks + _BOLD_LOGITS * boldness - _TINY_FOR_STREAKS / area
    if DROPS in parts:
        sought = level == 0 or do.area(finer) > _DROPS_AREA
        picture = do.changed(picture, DROPS, _rising(drops, _DROPS_DOUBT) * sought)
    share = _rising(streaks, _STREAKS_DOUBT)
    if level:
        share = share * _rising(verdict.traits.size, _WIDE) * (area >= LEAST_AREA)
    elif boldness:
        share = share.clip(min(4 * boldness, 1), 1)
    return _streaks_removed(picture, do, share, steering_for(verdict.traits), boldness)


def derained(picture: Any, do: Operations, parts: Collection[str], *, boldness: float = 0.0) -> Any:
    """The picture without its rain. Weights that have no judge act on every picture, at its own size.

    `boldness`, up to 1, takes more, and overrules a judge that sees no streaks.
    """
    if JUDGE not in parts:
        return _streaks_removed(do.changed(picture, DROPS, 1.0) if DROPS in parts else picture, do, 1.0, None, boldness)
    scales = [picture]
    for _ in range(do.halvings(picture)):
        scales.append(do.reduced(scales[-1]))
    plain = result = scales.pop()
    while True:
        level, finer = len(scales), scales.pop() if scales else None
        result = _at_scale(result, do, parts, level, finer, boldness)
        if finer is None:
            return result
        plain, result = finer, do.carried_up(finer, plain, result)
