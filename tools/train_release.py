"""Train weights like the shipped ones: a `small` teacher, its student, and the atmosphere network.

Run it again to go on where it stopped. Any --config.FIELD=VALUE applies to the teacher and the student.

example: python tools/train_release.py photos --real-dir rainy -o small.safetensors
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite, positive
from prrn_jax.infer.weights import load_weights, save_weights
from prrn_jax.media.writing import refuse_existing
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.atmosphere import train_atmosphere
from prrn_jax.train.feeds import open_feeds
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config, parse_overrides


def main() -> int:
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
    air = train_atmosphere(open_feeds(config).train.records, steps=args.atmosphere_steps, seed=config.seed)
    save_weights(args.output, replace(load_weights(student), atmosphere=air), overwrite=args.overwrite)
    print(args.output)
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
