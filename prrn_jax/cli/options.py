"""Options that several commands share."""

import argparse

WEIGHTS_HELP = "a .safetensors file or a run's folder (default: the shipped weights)"


def add_dehaze(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dehaze", type=float, default=0.0, metavar="0..1", help="also lift the rain's haze")


def add_overwrite(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)
