"""Train the video network for the photo model of `init_from`, whose parts the run's weights keep.

python run.py --config=configs/video.py --config.data.sequences_dir=photos \\
    --config.data.clips_dir=lifted --config.data.dry_clips_dir=dry
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import long_run


def get_config() -> ConfigDict:
    """Stored sequences: photos under a moving camera and dry clips, with new rain in each frame."""
    config = long_run(steps=60_000, learning_rate=1.5e-3)
    config.stage = "video"
    config.network = "video"
    config.init_from = "shipped"
    config.data.clips_share = 0.0  # their rain only goes into the sequences
    config.data.sequences = 1200
    config.data.crop = 128
    config.data.reuse = 8
    config.train.batch_size = 12
    config.loss.log_mse = 0.3
    config.loss.log_mse_floor = 2e-5
    config.loss.leftover = 1.0
    config.loss.rain_weight = 2.0
    return config
