"""Train the judge, which says what rain a photo has. The run's weights keep the other parts of `init_from`.

python run.py --config=configs/judge.py --config.init_from=shipped --config.data.clean_dir=photos \\
    --config.data.glass_dir=photos --config.data.clips_dir=lifted --config.data.rainy_dir=rainy
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import long_run


def get_config() -> ConfigDict:
    """Large pictures under every kind of rain, each beside its dry twin."""
    config = long_run(steps=15_000, learning_rate=1e-3)
    config.stage = "judge"
    config.network = "judge"
    config.data.recipe = "photo"
    config.rain.camera.enlarge_chance = 0.25
    config.rain.camera.enlarge = (1.2, 5.0)
    config.data.crop = 320
    config.data.reuse = 1
    config.data.clean_share = 0.28
    config.data.clips_share = 0.35
    config.data.glass_share = 0.27
    config.data.drop_pairs_share = 0.02
    config.data.rainy_share = 0.08
    config.train.batch_size = 4
    return config
