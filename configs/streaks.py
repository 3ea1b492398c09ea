"""Train the streak network as the shipped one is: a steered `small` PRRN, on rendered and on lifted rain.

python run.py --config=configs/streaks.py --config.data.clean_dir=photos --config.data.clips_dir=lifted
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset


def get_config() -> ConfigDict:
    """The `small` teacher, with a loss under which faint rain counts."""
    config = preset("small")
    config.model.steered = True
    config.data.recipe = "photo"
    config.data.clean_share = 0.5
    config.data.clips_share = 0.5
    config.loss.log_mse = 0.15
    config.loss.log_mse_floor = 4e-4
    config.loss.leftover = 2.0
    config.loss.rain_weight = 7.0
    config.loss.heavy_rain = 0.035
    config.train.steps = 100_000
    config.train.learning_rate = 7e-4
    config.train.warmup = 100
    config.train.cooldown = 0.6
    config.train.average = 0.998
    config.train.log_every = 200
    config.train.validate_every = 2000
    config.train.checkpoint_every = 1000
    return config
