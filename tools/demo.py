"""Derain a picture with the shipped weights, then train a narrow teacher and student on the built-in scenes.

example: python tools/demo.py
"""

import argparse
import logging
import os
import sys
import webbrowser
from dataclasses import replace
from pathlib import Path

import numpy as np

import prrn_jax
from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import add_overwrite
from prrn_jax.datasets.clean import list_scenes, rain_on
from prrn_jax.degrade import RECIPES
from prrn_jax.degrade.recipe import StreakRecipe
from prrn_jax.media.images import Picture, write_picture
from prrn_jax.media.sheets import contact_sheet
from prrn_jax.media.writing import refuse_existing
from prrn_jax.metrics.scores import psnr
from prrn_jax.runtime import cache_compilations
from prrn_jax.train.loop import train
from prrn_jax.train.overrides import load_config
from prrn_jax.train.workdir import is_run

log = logging.getLogger("prrn_jax")
# A narrow network, streaks alone and stored pairs: what two cores compile and learn in a few minutes.
SETTINGS = {
    "model.levels": (0, 1, 0),
    "model.widths": (24, 24),
    "model.windows": ((), (4,)),
    "model.miam_width": 4,
    "data.recipe": "streaks",
    "data.fresh": False,
    "data.scenes": 48,
    "data.pairs": 96,
    "data.crop": 48,
    "data.reuse": 16,
    "train.checkpoint_every": 1000,
    "train.validate_every": 2000,
}
UNSEEN = 2_000_000  # scene numbers that no data set uses
SHOWER = replace(RECIPES["streaks"], streaks=StreakRecipe(1.0, (0.7, 0.9), (30.0, 40.0), (0.8, 0.9), (0.4, 0.5)))


def main() -> int:
    """Run the demo, and return its exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/demo"))
    add_overwrite(parser)
    args = parser.parse_args()
    folder, overwrite = args.output, args.overwrite or is_run(args.output / "teacher")  # then the pictures are our own
    if not overwrite:
        refuse_existing(folder / name for name in ("shipped.png", "student.png", "rainy"))
    cache_compilations()
    teacher = load_config("teacher:small", SETTINGS | {"train.steps": 2200, "train.learning_rate": 3e-3})
    sources = list_scenes(range(UNSEEN, UNSEEN + 10))
    samples = [next(rain_on(source, SHOWER, count=1, seed=0, max_side=1024)) for source in sources]

    def show(name: str, weights: Path | None) -> None:
        rainy, clean = np.asarray(samples[0].rainy), np.asarray(samples[0].clean)
        derained, path = prrn_jax.derain(rainy, weights), folder / f"{name}.png"
        write_picture(path, Picture(contact_sheet([[rainy, derained]])), overwrite=overwrite)
        print(f"{path}: before and after, {psnr(rainy, clean):.1f} dB to {psnr(derained, clean):.1f} dB", flush=True)
        if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            webbrowser.open(path.resolve().as_uri())

    show("shipped", None)
    log.info("Now training from scratch. Rainy scenes stand in for the student's real photos.")
    for number, sample in enumerate(samples[1:]):
        write_picture(folder / f"rainy/{number}.png", Picture(np.asarray(sample.rainy)), overwrite=overwrite)
    if status := train(teacher, folder / "teacher"):
        return status
    aligned = {"init_from": str(folder / "teacher"), "data.real_dir": str(folder / "rainy"), "train.steps": 100}
    if status := train(load_config("student:small", SETTINGS | aligned), folder / "student"):
        return status
    show("student", folder / "student")
    return 0


if __name__ == "__main__":
    sys.exit(guarded(main))
