"""Train the network that removes drops on a lens or a window. The run's weights keep the other parts of `init_from`.

python run.py --config=configs/drops.py --config.data.glass_dir=photos --config.init_from=shipped
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import long_run


def get_config() -> ConfigDict:
    """Clean photos behind rendered drops, and a little of any real pairs in `data.drop_pairs_dir`."""
    config = long_run(steps=40_000, learning_rate=1.2e-3)
    config.stage = "drops"
    config.network = "drops"
    config.data.recipe = "glass"
    config.data.crop = 160
    config.data.drop_pairs_share = 0.04
    config.loss.log_mse = 0.5
    config.loss.log_mse_floor = 3e-4
    config.loss.leftover = 1.0
    config.loss.rain_weight = 1.0
    return config
