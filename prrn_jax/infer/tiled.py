"""The cascade on a NumPy picture of any size, a tile at a time."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from prrn_jax.infer import cascade, scales
from prrn_jax.infer.tiling import Span, tile_sides, tiles
from prrn_jax.infer.workers import LARGE, Worker, area, worker_count
from prrn_jax.media import pixels as px
from prrn_jax.model.judge import CELL, Verdict
from prrn_jax.model.network import Network, Params
from prrn_jax.runtime import release_freed_memory
from prrn_jax.threads import map_ahead
from prrn_jax.weights import JUDGE, STREAKS
from prrn_jax.weights.parts import require_finite

_BLOCK = 384  # pixels each way that are resampled at once
_reduced, _carried_up = jax.jit(scales.reduced), jax.jit(scales.carried_up)


@jax.jit(static_argnums=0)
def _concluded(judge: Network, params: Params, mean: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return judge.bind(params).conclude(mean[None])


def window(pixels: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    """A part of a picture, filled out from its edges, as a batch of one in float. Grey becomes RGB."""
    part, above, before = pixels[max(top, 0) : top + height, max(left, 0) : left + width], max(-top, 0), max(-left, 0)
    margins = (above, height - above - part.shape[0]), (before, width - before - part.shape[1]), (0, 0)
    return np.broadcast_to(px.to_float(np.pad(part, margins, "edge")), (1, height, width, max(pixels.shape[-1], 3)))


def _store(into: np.ndarray, values: np.ndarray) -> None:
    into[:] = px.from_float(values[: into.shape[0], : into.shape[1]], into.dtype)


def _blank(height: int, width: int) -> np.ndarray:
    return np.empty((height, width, 3), np.uint16 if height * width > LARGE else np.float32)


def _in_blocks(result: np.ndarray, block_at: Callable[[int, int], jax.Array]) -> np.ndarray:
    def fill(corner: tuple[int, ...]) -> None:
        _store(result[corner[0] :, corner[1] :][:_BLOCK, :_BLOCK], np.asarray(block_at(*corner))[0])

    for _ in map_ahead(fill, itertools.product(*(range(0, side, _BLOCK) for side in result.shape[:2]))):
        pass
    return result


@dataclass(frozen=True)
class InTiles:
    """The cascade's `Operations` on (h, w, 1 or 3) arrays. Where nothing changes, they return the array itself."""

    workers: Mapping[str, Worker]
    only: bool  # no other picture is there to keep a core busy
    sides: list[int] | None = None
    large: bool = False  # the photo is, so that memory counts at each of its scales

    def _tiles(self, part: str, size: tuple[int, ...]) -> list[tuple[Span, ...]]:
        """A large photo gets smaller tiles for streaks, and few sizes: the program for each takes up to 80 MB."""
        network = self.workers[part].network
        sides = tile_sides(network)
        if self.large:
            sides = (sides[-3:-1] or sides) if part == STREAKS else sides[-1:]
        return tiles(size, network, self.sides or sides, workers=worker_count() if self.only and not self.large else 1)

    def _outputs(self, part: str, pixels: np.ndarray, steering: Any = None) -> Iterator[tuple[Span, Span, Any, Any]]:
        """Each tile's rows and columns, with the network's input and output."""
        worker, count, places = self.workers[part], worker_count(), self._tiles(part, pixels.shape[:2])
        if len(places) > 1:
            worker.check_halo()

        def run(place: tuple[Span, ...]) -> tuple[Span, Span, Any, Any]:
            rows, columns = place
            canvas = window(pixels, rows.start, columns.start, rows.size, columns.size)
            extent = np.array([rows.extent, columns.extent], np.int32)
            if area(pixels) > LARGE:  # not straight after a tile, whose scratch memory XLA frees a moment later
                release_freed_memory()
            alone = self.only and len(places) == 1 and not self.large
            return rows, columns, canvas, worker(canvas, extent, steering, alone=alone)

        return map_ahead(run, places, threads=count, ahead=count + 1)

    def area(self, picture: np.ndarray) -> int:
        """Its pixels."""
        return area(picture)

    def halvings(self, picture: np.ndarray) -> int:
        """How often to reduce it."""
        return cascade.halvings_for(*picture.shape[:2])

    def reduced(self, picture: np.ndarray) -> np.ndarray:
        """At half the size."""
        margin, side = scales.REDUCE_MARGIN, 2 * (_BLOCK + scales.REDUCE_MARGIN)
        result = _blank(*((length + 1) // 2 for length in picture.shape[:2]))
        return _in_blocks(result, lambda y, x: _reduced(window(picture, 2 * y - margin, 2 * x - margin, side, side)))

    def carried_up(self, fine: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`fine` with the change that its half-size version has undergone."""
        margin, side = scales.CARRY_MARGIN, _BLOCK // 2 + 2 * scales.CARRY_MARGIN

        def block_at(y: int, x: int) -> jax.Array:
            coarse = (window(picture, y // 2 - margin, x // 2 - margin, side, side) for picture in (before, after))
            return _carried_up(window(fine, y, x, _BLOCK, _BLOCK), *coarse)

        return fine if after is before else _in_blocks(_blank(*fine.shape[:2]), block_at)

    def judged(self, picture: np.ndarray) -> Verdict:
        """The judge's verdict, from the evidence of all tiles."""
        height, width = (max(length // CELL, 1) * CELL for length in picture.shape[:2])
        evidence = []
        for rows, columns, _, output in self._outputs(JUDGE, picture[:height, :width]):
            down, across = (slice(span.kept.start // CELL, -(-span.kept.stop // CELL)) for span in (rows, columns))
            evidence.append(output.images[0, down, across].reshape(-1, output.images.shape[-1]))
        judge, mean = self.workers[JUDGE], np.concatenate(evidence).mean(0, np.float64).astype(np.float32)
        return Verdict.of(require_finite(np.asarray(_concluded(judge.network, judge.params, mean))))

    def changed(self, picture: np.ndarray, part: str, share: Any, steering: Any = None) -> np.ndarray:
        """With this share of the change that a network makes."""
        share = np.float32(np.asarray(share).item())
        if share == 0:
            return picture
        result = _blank(*picture.shape[:2])
        for rows, columns, canvas, output in self._outputs(part, picture, steering):
            before, after = (array[0, rows.kept, columns.kept, :3] for array in (canvas, output))
            require_finite(after)
            _store(result[rows.keep, columns.keep], after if share == 1 else before + share * (after - before))
        if area(picture) > LARGE:
            release_freed_memory()
        return result
