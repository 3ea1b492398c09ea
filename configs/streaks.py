"""Train the streak network as the shipped one is: a steered `small` PRRN, on rendered and on lifted rain.

python run.py --config=configs/streaks.py --config.data.clean_dir=photos --config.data.clips_dir=lifted
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import STREAKS_LOSS, long_run


def get_config() -> ConfigDict:
    """The `small` teacher, with a loss under which faint rain counts."""
    config = long_run(steps=100_000, learning_rate=7e-4)
    config.model.steered = True
    config.data.recipe = "photo"
    config.data.clean_share = 0.5
    config.data.clips_share = 0.5
    config.loss.update(STREAKS_LOSS)
    return config
