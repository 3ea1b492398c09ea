"""Stage 1: train the teacher on MPRain. The values below are the paper's, or ours where it is silent.

    python run.py --config=configs/teacher.py --config.data.clean_dir=photos        # needs an accelerator
    python run.py --config=configs/teacher.py:small --config.data.clean_dir=photos  # for a CPU, and for real use
    python run.py --config=configs/teacher.py:tiny                                  # for trying things out

Add --print-config to list every field. docs/training.md explains them, and docs/speed.md has each preset's step time.
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset, with_preset


def get_config(name: str = "paper") -> ConfigDict:
    """The paper's teacher, with the changes of the preset `name`."""
    config = preset("paper")

    # §2: MPRain. Change any number of the recipe as in `config.rain.haze.beta = 3.0`.
    config.data.clean_dir = ""  # the paper takes RESIDE's OTS; empty is built-in scenes
    config.data.recipe = "paper"  # haze, noise and gamma (§2.1), then streaks, drops and blocks (§2.2)
    config.data.target = "clean"  # so the haze and the darkness are to go with the rain
    config.data.fresh = False  # stored pairs

    # §3.1 to §3.3: PRRN.
    config.network = "prrn"  # or your own, as "mine.py:Mine"
    config.model.levels = (0, 0, 0, 0)  # four basic blocks, all at full resolution
    config.model.widths = (64,)  # ours
    config.model.windows = ((4, 8, 16),)  # ours
    config.model.heads = 4  # ours
    config.model.miam = True

    # §3.4: the loss is 1 - SSIM (eq. 8).
    config.stage = "teacher"
    config.train.epochs = 520  # of 5,000 crops, which is ours

    # §4.1: implementation details.
    config.data.crop = 128
    config.data.turns = True  # rotation, beside flips
    config.train.optimizer = "adam"
    config.train.learning_rate = 5e-4
    config.train.milestones = (0.6,)  # MultiStepLR; where and by how much are ours
    config.train.decay = 0.5
    config.train.batch_size = 12  # ours

    return with_preset(config, name)
