"""Train the network that removes drops on a lens or a window. The run's weights keep the other parts of `init_from`.

python run.py --config=configs/drops.py --config.data.glass_dir=photos --config.init_from=shipped
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset


def get_config() -> ConfigDict:
    """Clean photos behind rendered drops, and a little of any real pairs in `data.drop_pairs_dir`."""
    config = preset("small")
    config.stage = "drops"
    config.network = "drops"
    config.data.recipe = "glass"
    config.data.crop = 160
    config.data.drop_pairs_share = 0.04
    config.loss.log_mse = 0.5
    config.loss.log_mse_floor = 3e-4
    config.loss.leftover = 1.0
    config.loss.rain_weight = 1.0
    config.train.steps = 40_000
    config.train.learning_rate = 1.2e-3
    config.train.warmup = 100
    config.train.cooldown = 0.6
    config.train.average = 0.998
    config.train.log_every = 200
    config.train.validate_every = 2000
    config.train.checkpoint_every = 1000
    return config
