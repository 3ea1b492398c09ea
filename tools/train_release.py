"""Train weights like the shipped ones: a `small` teacher, its student, and the atmosphere network.

Run it again to go on where it stopped. Any --config.FIELD=VALUE applies to the teacher and the student.

example: python tools/train_release.py photos --real-dir rainy -o small.safetensors
"""

import argparse
import sys
from pathlib import Path

from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite, positive
from prrn_jax.media.writing import refuse_existing
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config, parse_overrides
from prrn_jax.weights import load_weights, save_weights

_FOR_ALL = ("seed", "data.cache_dir", "data.scenes", "data.depth_model", "data.max_side")


def main() -> int:
    """Train the three stages in turn, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clean_dir", help="clean photos")
    parser.add_argument("--real-dir", required=True, help="unpaired real rain")
    parser.add_argument("--init-from", default="", help="weights for the teacher to go on from, such as `shipped`")
    parser.add_argument("--teacher-steps", type=positive, default=48_000)
    parser.add_argument("--student-steps", type=positive, default=200)
    parser.add_argument("--atmosphere-steps", type=positive, default=10_000)
    parser.add_argument("--workdir", type=Path, default=Path("runs/release"))
    parser.add_argument("-o", "--output", type=Path, required=True, help="the weights file to write")
    add_overwrite(parser)
    args, rest = parser.parse_known_args()
    if not args.overwrite:
        refuse_existing([args.output])
    common = {"data.clean_dir": args.clean_dir, "data.recipe": "wide"} | parse_overrides(rest)
    cache_compilations()

    teacher, student = args.workdir / "teacher", args.workdir / "student"
    config = load_config("teacher:small", common | {"init_from": args.init_from, "train.steps": args.teacher_steps})
    aligned = {"init_from": str(teacher), "data.real_dir": args.real_dir, "train.steps": args.student_steps}
    if status := train(config, teacher) or train(load_config("student:small", common | aligned), student):
        return status
    haze = {"init_from": str(student), "data.thumbnails_dir": args.clean_dir, "train.steps": args.atmosphere_steps}
    haze |= {name: value for name, value in common.items() if name in _FOR_ALL}
    if status := train(load_config("atmosphere", haze), args.workdir / "atmosphere"):
        return status
    save_weights(args.output, load_weights(args.workdir / "atmosphere"), overwrite=args.overwrite)
    print(args.output)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
