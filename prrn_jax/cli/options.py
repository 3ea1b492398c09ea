"""Options that several commands share."""

import argparse

NETWORK_HELP = "your own network, if the weights are its"


def add_weights(parser: argparse.ArgumentParser) -> None:
    """Declare --weights and --network."""
    parser.add_argument(
        "--weights", metavar="W", help="a .safetensors file or a run's folder (default: the shipped weights)"
    )
    parser.add_argument("--network", metavar="FILE.py:CLASS", help=NETWORK_HELP)


def add_dehaze(parser: argparse.ArgumentParser) -> None:
    """Declare --dehaze."""
    parser.add_argument("--dehaze", type=float, default=0.0, metavar="0..1", help="also lift the rain's haze")


def add_overwrite(parser: argparse._ActionsContainer) -> None:
    """Declare --overwrite."""
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")


def positive(text: str) -> int:
    """An option's value as a whole number of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)
