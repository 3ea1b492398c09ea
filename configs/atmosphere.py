"""Train the atmosphere network, which `--dehaze` uses. The run's weights keep the other parts of `init_from`.

python run.py --config=configs/atmosphere.py --config.data.thumbnails_dir=photos --config.init_from=runs/s
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset


def get_config() -> ConfigDict:
    """Whole photos as thumbnails, under the haze and gamma of the paper's recipe."""
    config = preset("paper")
    config.stage = "atmosphere"
    config.network = "atmosphere"
    config.data.scenes = 64
    config.data.crop = 64  # the thumbnail's side
    config.loss.log_mse_floor = 1e-3
    config.train.steps = 10_000
    config.train.batch_size = 16
    config.train.optimizer = "soap"
    config.train.learning_rate = 2e-3
    config.train.weight_decay = 0.1
    config.train.milestones = ()
    config.train.warmup = 500
    config.train.cooldown = 0.95
    config.train.log_every = 100
    return config
