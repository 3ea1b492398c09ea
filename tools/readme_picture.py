"""Draw the README's picture: two photos of `skimage.data` under synthetic rain, each beside its derained version.

It needs the `dev` extra.

example: python tools/readme_picture.py -o docs/before-after.jpg --overwrite
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from skimage import data

import prrn_jax
from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite, add_weights
from prrn_jax.media.images import Picture, write_picture

_SEED = 3  # its rain shows well


def main() -> None:
    """Write the picture."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, required=True)
    add_overwrite(parser)
    add_weights(parser)
    args = parser.parse_args()
    model = prrn_jax.load(args.weights, network=args.network)
    scenes = {"streaks": data.rocket()[-340:, 20:620], "glass": data.coffee()[:340]}
    rainy = [prrn_jax.add_rain(scene, _SEED, recipe) for recipe, scene in scenes.items()]
    rows = [np.hstack(pair) for pair in zip(rainy, model.each(rainy), strict=True)]
    write_picture(args.output, Picture(np.vstack(rows)), quality=85, overwrite=args.overwrite)


if __name__ == "__main__":
    sys.exit(guarded(main))
