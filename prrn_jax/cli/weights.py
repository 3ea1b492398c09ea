"""Describe a weights file, or average several.

examples:
  prrn weights info runs/t
  prrn weights average runs/a runs/b -o mean.safetensors
"""

import argparse
import json
from pathlib import Path

from prrn_jax.cli.options import add_overwrite
from prrn_jax.errors import UserError
from prrn_jax.media.files import printable
from prrn_jax.media.writing import refuse_existing

_W = "a .safetensors file, a run's folder or `shipped`"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    actions = parser.add_subparsers(dest="action", required=True)
    info = actions.add_parser("info", help="list the parts, their shapes and what they were trained on")
    info.add_argument("weights", metavar="W", help=_W)
    info.add_argument("--json", action="store_true", help="print JSON, with every number of the rain's recipe")
    mean = actions.add_parser("average", help="write the mean of runs that started from the same weights")
    mean.add_argument("weights", nargs="+", metavar="W", help=_W)
    mean.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.safetensors")
    add_overwrite(mean)


def _info(args: argparse.Namespace) -> None:
    from prrn_jax.weights import load_weights

    weights = load_weights(args.weights)
    parts = {
        name: {
            "architecture": part.architecture,
            "parameters": part.size,
            "settings": part.settings,
            "trained_on": part.trained_on,
        }
        for name, part in weights.parts.items()
    }
    if args.json:
        print(json.dumps({"parts": parts, "training_photos": len(weights.fingerprints)}, indent=1))
        return
    lines = [f"{weights.origin}: trained on {len(weights.fingerprints):,} photos"]
    for name, part in weights.parts.items():
        lines.append(f"{name}: {part.architecture}, {part.size:,} parameters")
        facts = {**part.settings, **part.trained_on}
        if isinstance(facts.get("mean_of"), list):
            facts["mean_of"] = len(facts["mean_of"])
        lines += [
            f"  {key} = {json.dumps(value, ensure_ascii=False)}" for key, value in facts.items() if key != "recipe"
        ]
    print("\n".join(map(printable, lines)))


def _average(args: argparse.Namespace) -> None:
    from prrn_jax.weights import load_weights, save_weights
    from prrn_jax.weights.average import average

    if len(args.weights) < 2:
        raise UserError("An average needs at least two weights.")
    if args.output.is_dir():
        raise UserError(f"{args.output} is a folder. Give a file's name, such as mean.safetensors.")
    if not args.overwrite:
        refuse_existing([args.output])
    save_weights(args.output, average([load_weights(path) for path in args.weights]), overwrite=args.overwrite)
    print(args.output)


def run(args: argparse.Namespace) -> None:
    """Do the chosen action."""
    {"info": _info, "average": _average}[args.action](args)
