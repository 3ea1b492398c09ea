"""Stage 2: align the teacher with unpaired real rain.

    python run.py --config=configs/student.py:small --config.init_from=runs/teacher-small \\
        --config.data.clean_dir=photos --config.data.real_dir=rainy

The student is the teacher's config with the three overrides below.
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset

_RATES = {"paper": 1e-4, "small": 1e-4, "tiny": 1e-4}
_LENGTHS = {"paper": {"epochs": 20}, "small": {"epochs": 1}, "tiny": {"steps": 30}}


def get_config(name: str = "paper") -> ConfigDict:
    config = preset(name)
    config.stage = "student"
    config.train.learning_rate = _RATES[name]
    config.train.update(_LENGTHS[name])
    return config
