"""Train a teacher or a student. The same command again resumes.

Any field of the config can be set as --config.FIELD=VALUE.

examples:
  prrn train --config=teacher:small --workdir=runs/t --config.data.clean_dir=photos
  prrn train --config=student:small --workdir=runs/s --config.init_from=runs/t \\
      --config.data.clean_dir=photos --config.data.real_dir=rainy
  prrn train --config=finetune --config.data.pairs_dir=mine
"""

import argparse
from pathlib import Path

_WITHOUT_PRESETS = ("finetune", "streaks", "drops", "judge", "video", "atmosphere")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "--config", required=True, help="teacher, student, finetune or a .py file, then :paper, :small or :tiny"
    )
    parser.add_argument("--workdir", type=Path, help="the run's folder (default: runs/CONFIG-PRESET)")
    parser.add_argument("--print-config", action="store_true", help="list every field's value, and stop")


def run(args: argparse.Namespace) -> int:
    """Train, and print the weights' path. Returns 128 + the signal if one stopped the run."""
    from prrn_jax.runtime import cache_compilations
    from prrn_jax.train.fields import as_fields
    from prrn_jax.train.overrides import load_config, parse_overrides, split_spec

    config = load_config(args.config, parse_overrides(args.overrides))
    if args.print_config:
        print("\n".join(f"{name} = {value!r}" for name, value in as_fields(config).items()))
        return 0

    from prrn_jax.train.loop import train

    cache_compilations()
    path, preset = split_spec(args.config)
    name = config.stage if path.stem in ("teacher", "student") else path.stem
    preset = preset or ("" if name in _WITHOUT_PRESETS else "paper")
    workdir = args.workdir or Path("runs", f"{name}-{preset}" if preset else name)
    status = train(config, workdir)
    if status == 0:
        print(workdir / "weights.safetensors")
    return status
