"""Stage 2: align the teacher with unpaired real rain. A student is the teacher's preset with the overrides below.

python run.py --config=configs/student.py:small --config.init_from=runs/teacher-small \\
    --config.data.clean_dir=photos --config.data.real_dir=rainy
"""

from ml_collections import ConfigDict

from prrn_jax.train.presets import preset


def get_config(name: str = "paper") -> ConfigDict:
    """The student of the preset `name`."""
    config = preset(name)

    # §3.4: the loss is λ1·(1 - SSIM) + λ2·L_DA (eq. 10).
    config.stage = "student"
    config.loss.fidelity = 20.0  # λ1
    config.loss.alignment = 0.001  # λ2
    config.train.update({"paper": {"epochs": 20}, "small": {"epochs": 1}, "tiny": {"steps": 30}}[name])

    # §4.1.
    config.train.learning_rate = 1e-4
    return config
