"""Teach the shipped weights your own pairs, while they rehearse the rain that they knew.

    python run.py --config=configs/finetune.py --config.data.pairs_dir=mine

docs/own-data.md has its time and scores.
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import STREAKS_LOSS, preset


def get_config(name: str = "small") -> ConfigDict:
    """The teacher of the preset `name`, taken gently on from trained weights."""
    config = preset(name)
    config.init_from = "shipped"
    if name == "small":
        config.loss.update(STREAKS_LOSS)
    config.data.rehearsal = 0.75
    config.train.steps = 500
    config.train.learning_rate = 7e-5
    config.train.warmup = 10
    config.train.weight_decay = 0.0
    config.train.validate_every = 100
    config.train.checkpoint_every = 100
    return config
