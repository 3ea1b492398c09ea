"""Lifting one clip: which of its frames are taken, and whether its rain is of use."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.lift.ground import REACH, ground_of
from prrn_jax.lift.rain import rain_amount, without_rain
from prrn_jax.media.images import shrink
from prrn_jax.threads import map_ahead
from prrn_jax.video.clips import LEAST_FRAMES, Clip

MAX_SIDE = 1920
_TRIAL_FRAMES = 5
_LEAST_RAIN = 0.005  # grey levels
_LEAST_LEAD = 2.0  # over what is found in the clip's negative


class Pair(NamedTuple):
    """A frame, and the same without its rain."""

    number: int
    rainy: np.ndarray
    target: np.ndarray


class _Neighbourhood(NamedTuple):
    number: int  # of the frame in its clip
    frames: list[np.ndarray]
    place: int  # of the frame among these

    def pair(self) -> Pair:
        frame = self.frames[self.place]
        return Pair(self.number, frame, without_rain(frame, ground_of(self.frames, self.place)))

    def amounts(self) -> tuple[float, float]:
        """How much rain is found, and how much in the negative: motion and noise go both ways, and rain does not."""
        negative = self._replace(frames=[255 - frame for frame in self.frames])
        return rain_amount(*self.pair()[1:]), rain_amount(*negative.pair()[1:])


def _neighbourhoods(clip: Clip, length: int, count: int) -> Iterator[_Neighbourhood]:
    """Of up to `count` frames at even steps."""
    margin, size = LEAST_FRAMES // 2, min(2 * REACH + 1, length)
    numbers = deque(np.unique(margin + (np.arange(count) + 0.5) * (length - 2 * margin) // count).astype(int).tolist())
    recent: deque[np.ndarray] = deque(maxlen=size)
    for last, frame in enumerate(clip.frames()):
        recent.append(shrink(frame, MAX_SIDE))
        while numbers and len(recent) == size and last >= min(numbers[0] + REACH, length - 1):
            number = numbers.popleft()
            yield _Neighbourhood(number, list(recent), number - (last - size + 1))


def lift_clip(clip: Clip, count: int) -> Iterator[Pair]:
    """Up to `count` pairs, spread over the clip. One with no usable rain is refused at once, with the reason."""
    length, refusal = clip.length(), f"{clip.path} has no usable rain"
    if length < LEAST_FRAMES:
        raise UserError(f"{refusal}: it has {length} frame(s), and {LEAST_FRAMES} are needed.")
    trials = map_ahead(_Neighbourhood.amounts, _neighbourhoods(clip, length, _TRIAL_FRAMES))
    rain, control = np.median(list(trials), axis=0)
    if rain < _LEAST_RAIN:
        raise UserError(f"{refusal}: hardly anything in it shows for one frame only.")
    if rain < _LEAST_LEAD * control:
        raise UserError(f"{refusal}: its frames differ by motion or noise more than by bright streaks.")
    return map_ahead(_Neighbourhood.pair, _neighbourhoods(clip, length, count))
