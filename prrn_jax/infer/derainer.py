"""Deraining arrays and PIL images."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.infer import cascade, whole
from prrn_jax.infer.dehaze import Steadier, lift_haze_in_blocks
from prrn_jax.infer.frames import with_neighbours
from prrn_jax.infer.tiled import InTiles
from prrn_jax.infer.workers import LARGE, Worker, area, inference_kernels, side_by_side, worker_count
from prrn_jax.media import pixels as px
from prrn_jax.media.kinds import ImageT, changed, checked
from prrn_jax.media.masks import Mask, MaskLike, as_mask
from prrn_jax.model.network import Network, Params
from prrn_jax.model.user_network import user_network
from prrn_jax.threads import alongside
from prrn_jax.weights import ATMOSPHERE, DROPS, JUDGE, STREAKS, VIDEO, Weights, load_weights, locate


class Controls(NamedTuple):
    """How much to derain, and where."""

    strength: float = 1.0
    dehaze: float = 0.0
    mask: Mask | None = None


class Derained(NamedTuple):
    """A photo's result."""

    pixels: np.ndarray
    had_rain: bool


def _with_colours(pixels: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    """A copy of a picture that shows `rgb`, in its own type and channels."""
    result, colours = np.array(pixels, order="C"), px.colour_channels(pixels)
    for top in range(0, len(result), px.STRIP):
        strip = px.to_float(rgb[top : top + px.STRIP])
        strip = strip if colours == 3 else strip.mean(-1, keepdims=True)
        result[top : top + px.STRIP, :, :colours] = px.from_float(strip, result.dtype)
    return result


class Derainer:
    """A loaded model. Call it on pictures, or use `apply` inside JAX transformations."""

    def __init__(self, weights: Weights, own: Sequence[Network] = (), *, sides: list[int] | None = None) -> None:
        names = [STREAKS, *(name for name in (DROPS, JUDGE) if name in weights.parts)]
        self.weights, self.networks = weights, {name: weights.network(name, own) for name in names}
        self._workers = {name: Worker(self.networks[name], weights.parts[name].params) for name in names}
        self.params = {name: worker.params for name, worker in self._workers.items()}
        self._sides = sides
        self._whole = jax.jit(lambda params, x: whole.on_pictures(self.networks, params, inference_kernels(), x))

    def check(self, controls: Controls) -> Controls:
        """Refuse controls that can't be had."""
        if not 0 <= controls.strength <= 2:
            raise UserError(f"strength must be between 0 and 2, not {controls.strength}.")
        if not 0 <= controls.dehaze <= 1:
            raise UserError(f"dehaze must be between 0 and 1, not {controls.dehaze}.")
        if controls.dehaze and ATMOSPHERE not in self.weights.parts:
            raise UserError("These weights have no atmosphere network. Leave out dehaze, or use the shipped weights.")
        return controls

    @cached_property
    def _atmosphere(self) -> tuple[Network, Params]:
        return self.weights.network(ATMOSPHERE), self.weights.parts[ATMOSPHERE].params

    def apply(self, images: jax.typing.ArrayLike, *, dehaze: float = 0.0) -> jax.Array:
        """The pure function, untiled: float RGB of shape (..., h, w, 3) in [0, 1], to the same."""
        self.check(Controls(dehaze=dehaze))
        array = jnp.asarray(images)
        if array.ndim < 3 or array.shape[-1] != 3 or not jnp.issubdtype(array.dtype, jnp.floating):
            raise UserError(f"Expected float RGB of shape (..., h, w, 3), not {array.dtype} of shape {array.shape}.")
        result = self._whole(self.params, array.reshape(-1, *array.shape[-3:]).astype(jnp.float32))
        if dehaze:
            network, params = self._atmosphere
            result = jnp.clip(network.bind(params)(result, dehaze), 0, 1)
        return result.reshape(array.shape).astype(array.dtype)

    @cached_property
    def _video(self) -> InTiles:
        return InTiles(
            {VIDEO: Worker(self.weights.network(VIDEO), self.weights.parts[VIDEO].params)}, False, self._sides
        )

    def _found(self, colours: np.ndarray, strength: float, *, only: bool) -> np.ndarray:
        """The cascade's result, which is `colours` itself if it does nothing."""
        operations = InTiles(self._workers, only, self._sides, large=area(colours) > LARGE)
        return (
            cascade.derained(colours, operations, self.networks, boldness=max(strength - 1, 0)) if strength else colours
        )

    def _controlled(
        self, pixels: np.ndarray, found: np.ndarray | None, controls: Controls, steadier: Steadier | None
    ) -> np.ndarray:
        """A picture with as much as the controls ask for of what was found, if anything was."""
        result = np.array(pixels, order="C") if found is None else _with_colours(pixels, found)
        if controls.strength < 1 and found is not None:
            result = px.blended(pixels, result, controls.strength)
        if controls.dehaze:
            lift_haze_in_blocks(*self._atmosphere, result[..., : px.colour_channels(result)], controls.dehaze, steadier)
        return px.blended(pixels, result, controls.mask.shares) if controls.mask else result

    def photo(
        self, pixels: np.ndarray, controls: Controls, *, only: bool = True, steadier: Steadier | None = None
    ) -> Derained:
        """Derain an (h, w, c) array. `only` says that no other picture is there to keep a core busy."""
        if controls.mask:
            controls.mask.require_shape(pixels.shape)
        colours = pixels[..., : px.colour_channels(pixels)]
        found = self._found(colours, controls.strength, only=only)
        return Derained(
            self._controlled(pixels, None if found is colours else found, controls, steadier), found is not colours
        )

    def each(self, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Derain (h, w, c) arrays in order, reading ahead to keep the cores busy."""
        return side_by_side(lambda pixels, only: self.photo(pixels, Controls(), only=only).pixels, pictures, area)

    def _found_in_frames(self, frames: Iterator[np.ndarray], strength: float) -> Iterator[np.ndarray]:
        """Of frames of one size and type."""

        def pair(rgb: np.ndarray, only: bool) -> tuple[np.ndarray, np.ndarray]:
            found = self._found(rgb, strength, only=only)
            return rgb, rgb if found is rgb else _with_colours(rgb, found)

        pairs = side_by_side(pair, map(px.to_whole_rgb, frames), area)
        if VIDEO not in self.weights.parts:
            return (found for _, found in pairs)
        return with_neighbours(pairs, lambda stack: self._video.changed(stack, VIDEO, 1.0), worker_count())

    def frames(
        self, frames: Iterable[np.ndarray], *, strength: float = 1.0, mask: MaskLike | None = None, dehaze: float = 0.0
    ) -> Iterator[np.ndarray]:
        """Derain a clip's frames in order, each with the help of its neighbours. About a dozen are read ahead."""
        controls = self.check(Controls(strength, dehaze, as_mask(mask)))

        def pixels_of(frame: np.ndarray) -> np.ndarray:
            if controls.mask:
                controls.mask.require_shape(frame.shape)
            return checked(frame)

        def derained(shot: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            steadier = Steadier()
            for frame, found in alongside(lambda ahead: self._found_in_frames(map(pixels_of, ahead), strength), shot):
                yield self._controlled(np.atleast_3d(frame), found if strength else None, controls, steadier).reshape(
                    frame.shape
                )

        copies = map(np.array, frames)  # a reader may fill one buffer again and again
        shots = itertools.groupby(copies, lambda frame: (frame.shape, frame.dtype))
        return (frame for _, shot in shots for frame in derained(shot))

    def __call__(
        self,
        image: ImageT,
        *,
        strength: float = 1.0,
        mask: MaskLike | None = None,
        dehaze: float = 0.0,
        steadier: Steadier | None = None,
    ) -> ImageT:
        """The picture without its rain, of the same kind, shape and type. A video's frames may share one `steadier`."""
        controls = self.check(Controls(strength, dehaze, as_mask(mask)))
        return changed(image, lambda pixels: self.photo(pixels, controls, steadier=steadier).pixels)


@lru_cache(4)
def _load(file: Path, version: tuple[int, ...], own: tuple[Network, ...]) -> Derainer:
    derainer = Derainer(load_weights(file), own)
    if own and own[0] not in derainer.networks.values():
        raise UserError(
            f"{file} does not hold weights of {own[0].kind.__name__}. Give its --weights, or leave out --network."
        )
    return derainer


def load(weights: str | Path | None = None, *, network: str | type | None = None) -> Derainer:
    """Load a weights file or a run's folder; by default, the shipped weights.

    The weights of your own network also need that `network`: its class, or "FILE.py:CLASS".
    """
    file = locate(weights).absolute()
    status = file.stat()
    own = () if network is None else (user_network(network),)
    return _load(file, (status.st_ino, status.st_mtime_ns, status.st_size), own)


def derain(
    image: ImageT,
    weights: str | Path | None = None,
    *,
    strength: float = 1.0,
    mask: MaskLike | None = None,
    dehaze: float = 0.0,
    network: str | type | None = None,
) -> ImageT:
    """Remove the rain from a uint8, uint16 or float array (grey, RGB or RGBA) or a PIL image.

    `strength` goes from 0, which changes nothing, to 2. `mask` is a picture of the same size that is white where to
    derain. `dehaze`, from 0 to 1, also lifts the rain's haze. The result has the input's kind, shape and type.
    """
    return load(weights, network=network)(image, strength=strength, mask=mask, dehaze=dehaze)


def derain_frames(
    frames: Iterable[np.ndarray],
    weights: str | Path | None = None,
    *,
    strength: float = 1.0,
    mask: MaskLike | None = None,
    dehaze: float = 0.0,
    network: str | type | None = None,
) -> Iterator[np.ndarray]:
    """Remove the rain from a clip: an iterable of RGB arrays in, and an iterator of as many out. See `derain`."""
    return load(weights, network=network).frames(frames, strength=strength, mask=mask, dehaze=dehaze)
