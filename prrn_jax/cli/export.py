"""Write the network as an ONNX model that takes any height and width.

Its input `image` and output `derained` are float32 RGB in [0, 1], of shape (1, height, width, 3).

example:
  prrn export -o model.onnx
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import add_overwrite, add_weights
from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.writing import refuse_existing, write_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add_weights(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    """Write the model, and print its path."""
    if args.output.suffix.lower() != ".onnx":
        raise UserError(f"The output's name must end in .onnx, which {args.output} does not.")
    if not args.overwrite:
        refuse_existing([args.output])
    import_extra("jax2onnx", extra="onnx", purpose="Exporting")

    from prrn_jax.infer.derainer import load
    from prrn_jax.infer.export import to_onnx

    derainer = load(args.weights, network=args.network)
    content = to_onnx(derainer)
    write_file(args.output, content, overwrite=args.overwrite)
    print(args.output)
