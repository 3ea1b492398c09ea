"""Train weights like the shipped ones: the networks for streaks, drops, judging, haze and video.

Run it again to go on where it stopped. A stage with 0 steps is left as --init-from has it. Only the video stage needs
the others, so they can run side by side, each in a process with --only. Any --config.FIELD=VALUE applies to the streak
network; those of the seed, the photos and the devices apply to all. Give each further round its own seed.

example: python tools/train_release.py photos --real-dir rainy --clips-dir lifted -o small.safetensors
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from release_photos import gather_photos

from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite
from prrn_jax.media.writing import refuse_existing
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.backend import start_backend
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config, parse_overrides, written_fields
from prrn_jax.weights import VIDEO, Weights, load_weights, save_weights

STAGES = ("streaks", "drops", "judge", "atmosphere", "video")
_FOR_ALL = (
    "seed",
    "train.devices",
    *(f"data.{x}" for x in ("cache_dir", "scenes", "depth_model", "max_side", "sequences")),
)


def _arguments() -> tuple[argparse.Namespace, dict[str, str]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clean_dir", type=Path, help="clean photos")
    parser.add_argument("--real-dir", default="", help="unpaired real rain, for the judge")
    parser.add_argument("--clips-dir", default="", help="rainy clips, or what `prrn lift` made of them")
    parser.add_argument("--dry-clips-dir", type=Path, help="dry clips, for the video network and as photos")
    parser.add_argument("--drop-pairs-dir", default="", help="real pairs with drops")
    parser.add_argument("--init-from", default="", help="weights to go on from, such as `shipped`")
    for stage in STAGES:
        steps = written_fields(stage)["train.steps"]
        parser.add_argument(f"--{stage}-steps", type=int, default=steps, help=f"default: {steps:,}")
    parser.add_argument("--only", nargs="+", choices=STAGES, help="train just these stages, and write no output yet")
    parser.add_argument("--workdir", type=Path, default=Path("runs/release"))
    parser.add_argument("-o", "--output", type=Path, required=True, help="the weights file to write")
    add_overwrite(parser)
    args, rest = parser.parse_known_args()
    return args, parse_overrides(rest)


def _stages(args: argparse.Namespace, photos: str) -> dict[str, dict[str, Any]]:
    """Each config's data. The recipe is named, or that of the starting weights would stay."""
    streaks = {"data.recipe": "photo", "data.clean_dir": photos, "data.clips_dir": args.clips_dir}
    drops = {"data.recipe": "glass", "data.glass_dir": photos, "data.drop_pairs_dir": args.drop_pairs_dir}
    return {
        "streaks": streaks,
        "drops": drops,
        "judge": drops | streaks | {"data.rainy_dir": args.real_dir},
        "atmosphere": {"data.thumbnails_dir": photos},
        "video": {
            "data.sequences_dir": photos,
            "data.clips_dir": args.clips_dir,
            "data.dry_clips_dir": str(args.dry_clips_dir or ""),
        },
    }


def _joined(args: argparse.Namespace, stages: list[str]) -> Weights:
    """The starting weights, with the part of each of these stages from its run."""
    start = load_weights(args.init_from) if args.init_from else Weights({})
    runs = {stage: load_weights(args.workdir / stage) for stage in stages}
    parts = {**start.parts, **{stage: run.parts[stage] for stage, run in runs.items()}}
    return Weights(parts, tuple(value for weights in (start, *runs.values()) for value in weights.fingerprints))


def _photo_model(args: argparse.Namespace, stages: list[str]) -> str:
    """The weights beside which the video network learns: the others as they stood when it began."""
    path = args.workdir / "photo-model.safetensors"
    if not path.exists():
        save_weights(path, _joined(args, [stage for stage in stages if stage != VIDEO]))
    return str(path)


def main() -> int:
    """Train the stages in turn, and return the exit status."""
    args, overrides = _arguments()
    if not args.overwrite:
        refuse_existing([args.output])
    cache_compilations()
    first = load_config("streaks", overrides)
    start_backend(first.hosts, first.train)
    photos, steps = args.workdir / "photos", {stage: getattr(args, f"{stage}_steps") for stage in STAGES}
    stages = [stage for stage in STAGES if steps[stage]]
    gather_photos(photos, args.clean_dir, args.dry_clips_dir, load_weights(args.init_from or None))
    for stage in (stage for stage in stages if stage in (args.only or stages)):
        start = _photo_model(args, stages) if stage == VIDEO else args.init_from
        fields = _stages(args, str(photos))[stage] | {"init_from": start, "train.steps": steps[stage]}
        given = {name: value for name, value in overrides.items() if stage == "streaks" or name in _FOR_ALL}
        if status := train(load_config(stage, fields | given), args.workdir / stage):
            return status
    if not args.only:
        save_weights(args.output, _joined(args, stages), overwrite=args.overwrite)
        print(args.output)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
