"""Give the counts and the luminance ratio of MPRain and of folders of pairs, as in the paper's Table 1.

A folder holds pairs, or has them in train/ and test/. The ratio is the mean, over the test pairs or else over all, of
the rainy picture's luminance to its ground truth's.

examples:
  prrn describe Rain200L Rain1400 --mp-rain photos
  prrn describe pairs --format latex
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import positive
from prrn_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("folders", type=Path, nargs="*", metavar="PAIRS", help="folders of pairs")
    parser.add_argument("--mp-rain", metavar="PHOTOS", help="clean photos, of which MPRain is built as for training")
    parser.add_argument("--pairs", type=positive, default=0, help="MPRain's training pairs (default: 5,000)")
    parser.add_argument("--format", choices=("text", "markdown", "latex"), default="text")


def _mp_rain_row(args: argparse.Namespace) -> list[str]:
    from prrn_jax.datasets import MpRain
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    builder = MpRain(clean_dir=args.mp_rain, pairs=args.pairs)
    builder.download_and_prepare()
    train, test = (builder.info.splits[split].num_examples for split in ("train", "test"))
    return ["MPRain", str(train + test), str(train), str(test), f"{builder.info.metadata['luminance_ratio']:.2f}"]


def _folder_row(folder: Path) -> list[str]:
    import numpy as np

    from prrn_jax.degrade.haze import luminance_ratio
    from prrn_jax.media.images import read_rgb
    from prrn_jax.media.pairing import list_pairs, pair_folders
    from prrn_jax.threads import map_ahead

    splits = {
        split: [
            pair
            for part in sorted(folder.glob("*"))
            if part.name.lower().startswith(split) and pair_folders(part)
            for pair in list_pairs(part)
        ]
        for split in ("train", "test")
    }
    pairs = splits["train"] + splits["test"] or list_pairs(folder)
    ratios = map_ahead(lambda pair: luminance_ratio(*map(read_rgb, pair)), splits["test"] or pairs)
    counts = (str(len(found) or "-") for found in (pairs, *splits.values()))
    return [str(folder), *counts, f"{np.mean(list(ratios)):.2f}"]


def run(args: argparse.Namespace) -> None:
    """Print the table."""
    from prrn_jax.evaluate import tables

    if not args.folders and args.mp_rain is None:
        raise UserError("There is nothing to describe. Give a folder of pairs, or --mp-rain PHOTOS.")
    rows = [["set", "pairs", "training", "test", "luminance ratio"], *map(_folder_row, args.folders)]
    table = tables.Table("Data sets", rows + ([] if args.mp_rain is None else [_mp_rain_row(args)]))
    print({"text": tables.as_text, "markdown": tables.as_markdown, "latex": tables.as_latex}[args.format](table))  # type: ignore[operator]
