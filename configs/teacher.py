"""Stage 1: train the teacher on MPRain.

    python run.py --config=configs/teacher.py          # the paper's; needs an accelerator
    python run.py --config=configs/teacher.py:small --config.data.clean_dir=photos
    python run.py --config=configs/teacher.py:tiny     # for tests

docs/training.md has every field, and each preset's time and scores.
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset


def get_config(name: str = "paper") -> ConfigDict:
    return preset(name)
