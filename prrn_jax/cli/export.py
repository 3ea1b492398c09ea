"""Write the network as an ONNX model that takes any height and width.

Its input `image` and output `derained` are float32 RGB in [0, 1], of shape (1, height, width, 3).

example:
  prrn export -o model.onnx
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import WEIGHTS_HELP
from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.files import atomic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", metavar="W", help=WEIGHTS_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")


def run(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() != ".onnx":
        raise UserError(f"The output's name must end in .onnx, which {args.output} does not.")
    import_extra("onnx", extra="onnx", purpose="Exporting")

    from prrn_jax.infer.export import to_onnx
    from prrn_jax.infer.weights import load_weights

    model = to_onnx(load_weights(args.weights))
    with atomic(args.output) as partial:
        partial.write_bytes(model.SerializeToString())
    print(args.output)
