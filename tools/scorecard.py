"""Every measure of the model card, for one set of weights.

DATA holds any of: masked/SET/{input,mask}, clips/{rainy_test,dry_test}, paired/SET, and dry photos in rain_free*.

example: python tools/scorecard.py data --weights runs/release/judge
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

import prrn_jax
from prrn_jax import Derainer
from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_weights, positive
from prrn_jax.media.files import list_images
from prrn_jax.media.images import read_rgb
from prrn_jax.media.pairing import list_pairs, match
from prrn_jax.metrics.real_rain import REACH, clip_scores, masked_scores
from prrn_jax.metrics.scores import FULL_REFERENCE, PSNR_CAP
from prrn_jax.runtime import cache_compilations
from prrn_jax.video.clips import list_clips

_ENLARGED = 4
_DRY_FRAMES = 40  # of each dry clip


def _psnrs(outputs: Iterable[np.ndarray], truths: Iterable[np.ndarray]) -> np.ndarray:
    return np.minimum([FULL_REFERENCE["psnr_y"](*pair) or 0 for pair in zip(outputs, truths, strict=True)], PSNR_CAP)


def masked(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """Real streaks, by their masks."""
    for folder in sorted(data.glob("masked/*")):
        inputs, masks = folder / "input", folder / "mask"
        pairs = [tuple(map(read_rgb, pair)) for pair in match(list_images(inputs), inputs, list_images(masks), masks)]
        outputs = model.each(rainy for rainy, _ in pairs)
        scores = [
            masked_scores(rainy, out, mask[..., 0] > 127) for (rainy, mask), out in zip(pairs, outputs, strict=True)
        ]
        removed, elsewhere = np.mean([(score["streaks_removed"], score["elsewhere"]) for score in scores], axis=0)
        yield f"masked/{folder.name}: {removed:.1%} of the streaks removed; elsewhere {elsewhere:.1f} dB"


def _rainy_clips(
    data: Path, derain: Callable[..., dict[int, np.ndarray]], args: argparse.Namespace, how: str
) -> Iterator[str]:
    scores = []
    for clip in (clip for folder in data.glob("clips/rainy_test") for clip in list_clips(folder)):
        frames = list(clip.frames())
        outputs = derain(frames, range(REACH, len(frames) - REACH, args.every))
        score = clip_scores(frames, outputs.__getitem__, args.every)
        scores.append((score["removed"], score["dry_psnr"]))
        yield f"  {clip.name}: {scores[-1][0]:.1%}; {scores[-1][1]:.1f} dB"
    if scores:
        yield "clips/rainy_test {}: {:.1%} removed; dry pixels {:.1f} dB".format(how, *np.mean(scores, axis=0))


def clips(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """Real clips, frame by frame, against their aligned neighbours."""

    def derain(frames: list[np.ndarray], chosen: range) -> dict[int, np.ndarray]:
        return dict(zip(chosen, model.each(frames[index] for index in chosen), strict=True))

    return _rainy_clips(data, derain, args, "as photos")


def _unseen_rain(frames: list[np.ndarray]) -> list[np.ndarray]:
    """Streaks from no generator that the networks learned from: new lines in each frame."""
    rng, (height, width) = np.random.default_rng(0), frames[0].shape[:2]
    rainy = []
    for frame in frames:
        rain = np.zeros((height, width), np.uint8)
        for start in rng.uniform(-40, (width, height), (height * width // 1500, 2)):
            ends = np.rint([start, start + rng.uniform(15, 60) * np.array([rng.normal(0.2, 0.04), 1])]).astype(int)
            cv2.line(rain, *ends.tolist(), rng.uniform(30, 150), int(rng.integers(1, 3)), cv2.LINE_AA)
        cover = cv2.GaussianBlur(rain, (0, 0), 0.7)[..., None] / 255
        rainy.append(np.rint(frame + cover * (235.0 - frame)).astype(np.uint8))
    return rainy


def video(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """Clips with the help of each frame's neighbours."""
    yield from _rainy_clips(data, lambda frames, chosen: dict(enumerate(model.frames(frames))), args, "as video")
    for clip in (clip for folder in data.glob("clips/dry_test") for clip in list_clips(folder)):
        frames = list(itertools.islice(clip.frames(), _DRY_FRAMES))
        rainy = _unseen_rain(frames)
        dry, before, alone, together = (
            _psnrs(outputs, frames).mean()
            for outputs in (model.frames(frames), rainy, model.each(rainy), model.frames(rainy))
        )
        yield f"dry {clip.name}: {dry:.1f} dB; rained on {before:.1f}, as photos {alone:.1f}, as video {together:.1f}"


def paired(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """Pairs."""
    for folder in sorted(data.glob("paired/*")):
        inputs, truths = ([read_rgb(path) for path in paths] for paths in zip(*list_pairs(folder), strict=True))
        before, after = _psnrs(inputs, truths).mean(), _psnrs(model.each(inputs), truths).mean()
        yield f"paired/{folder.name}: {after:.2f} dB, from {before:.2f}"


def dry(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """Dry photos, against themselves."""
    for folder in sorted(data.glob("rain_free*")):
        photos = [read_rgb(path) for path in list_images(folder)]
        scores = _psnrs(model.each(photos), photos)
        untouched = f"{(scores == PSNR_CAP).sum()} of {len(scores)} at {PSNR_CAP:.0f}"
        yield f"{folder.name}: {scores.mean():.1f} dB; the worst {scores.min():.1f}; {untouched}"


def enlarged(data: Path, model: Derainer, args: argparse.Namespace) -> Iterator[str]:
    """The first three pairs of each set, enlarged."""
    for folder in sorted(data.glob("paired/*")):
        own = [[read_rgb(path) for path in paths] for paths in zip(*list_pairs(folder)[:3], strict=True)]
        large = [[cv2.resize(x, None, None, _ENLARGED, _ENLARGED, cv2.INTER_CUBIC) for x in side] for side in own]
        at_own, at_large = (_psnrs(model.each(inputs), truths).mean() for inputs, truths in (own, large))
        yield f"paired/{folder.name} enlarged {_ENLARGED} times: {at_large - at_own:+.2f} dB against its own size"


MEASURES = {measure.__name__: measure for measure in (masked, clips, paired, dry, enlarged, video)}


def main() -> None:
    """Print the chosen measures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--every", type=positive, default=3, help="measure every Nth frame of a clip (default: 3)")
    add_weights(parser)
    args = parser.parse_args()
    cache_compilations()
    model = prrn_jax.load(args.weights, network=args.network)
    for name in args.only:
        print("\n".join(MEASURES[name](args.data, model, args)) or f"{name}: no such set in {args.data}", flush=True)


if __name__ == "__main__":
    sys.exit(guarded(main))
