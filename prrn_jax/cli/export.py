"""Write the network as an ONNX model that takes any height and width.

Its input `image` and output `derained` are float32 RGB in [0, 1], of shape (1, height, width, 3).

example:
  prrn export -o model.onnx
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import WEIGHTS_HELP, add_overwrite
from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.writing import refuse_existing, write_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="W", help=WEIGHTS_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() != ".onnx":
        raise UserError(f"The output's name must end in .onnx, which {args.output} does not.")
    if not args.overwrite:
        refuse_existing([args.output])
    import_extra("onnx", extra="onnx", purpose="Exporting")

    import numpy as np

    from prrn_jax.infer.derainer import load
    from prrn_jax.infer.export import to_onnx

    derainer = load(args.weights)
    derainer(np.random.default_rng(0).random((64, 64, 3)))  # no other runtime would say that the weights overflow
    write_file(args.output, to_onnx(derainer.weights).SerializeToString(), overwrite=args.overwrite)
    print(args.output)
