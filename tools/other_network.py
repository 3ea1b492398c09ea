"""The paper's Figure 6: train another network on streaks alone and on MPRain, and compare the two on real rain.

Run it again to go on where it stopped. Any --config.FIELD=VALUE applies to both runs.

example: python tools/other_network.py benchmarks --clean-dir photos -o runs/figure-6
"""

import argparse
import sys
from pathlib import Path

from prrn_jax.cli import main as cli
from prrn_jax.cli.options import positive
from prrn_jax.evaluate.sets import find_sets
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config, parse_overrides

RECIPES = {"streaks alone": "streaks", "MPRain": "paper"}
# The paper's target and loss, with `small`'s optimiser and fresh rain.
SETTINGS = {
    "data.target": "clean",
    "data.scenes": 0,
    "data.crop": 64,
    "loss.log_mse": 0.0,
    "train.validate_every": 10**6,
}


def main() -> int:
    """Train both, and write their report."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", help="holds the real benchmarks, as for `prrn evaluate`")
    parser.add_argument("--clean-dir", required=True, help="clean photos")
    example = f"{Path(__file__).with_name('recurrent.py')}:Recurrent"
    parser.add_argument("--network", default=example, metavar="FILE.py:CLASS", help="default: tools/recurrent.py's")
    parser.add_argument("--steps", type=positive, default=3000)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args, rest = parser.parse_known_args()
    if not find_sets(Path(args.data_dir), {}):
        parser.error(f"{args.data_dir} holds no benchmark")
    cache_compilations()
    common = SETTINGS | {"network": args.network, "data.clean_dir": args.clean_dir, "train.steps": args.steps}
    for recipe in RECIPES.values():
        config = load_config("teacher:small", common | {"data.recipe": recipe} | parse_overrides(rest))
        if status := train(config, args.output / recipe):
            return status
    weights = [f"--weights={name}={args.output / recipe}" for name, recipe in RECIPES.items()]
    return cli.main(["evaluate", args.data_dir, *weights, f"--network={args.network}", f"-o={args.output / 'report'}"])


if __name__ == "__main__":
    sys.exit(cli.guarded(main))
