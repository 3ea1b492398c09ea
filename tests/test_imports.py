from helpers import finish, start

_UNCHANGED = """
import importlib, os, pkgutil, signal, sys, warnings
import cv2, grain, jax, optax, orbax.checkpoint, tensorboardX, tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

def state():
    ours = [entry for entry in warnings.filters if entry[2] is Image.DecompressionBombWarning]
    return (dict(os.environ), sys.excepthook, Image.MAX_IMAGE_PIXELS, cv2.utils.logging.getLogLevel(), ours,
            gcs_utils._is_gcs_disabled, tfds.core.visibility.get_availables(), signal.getsignal(signal.SIGTERM))

tfds.core.DatasetBuilder
inherited = dict(os.environ)
os.environ.clear()  # or what the tests' own imports have set would pass unseen
before = state()
import prrn_jax
for module in pkgutil.walk_packages(prrn_jax.__path__, "prrn_jax."):
    if module.name != "prrn_jax.infer.export":  # whose converter is imported by the command alone
        importlib.import_module(module.name)
assert state() == before, (before, state())
os.environ.update(inherited)

gcs_utils.gcs_listdir = gcs_utils.exists = lambda *_: sys.exit("looked at Google Cloud")
source = tfds.data_source("real_rain", split="train", data_dir=sys.argv[2], builder_kwargs={"folder": sys.argv[1]})
assert len(source) == 3
"""


def test_importing_changes_nothing_for_the_process_and_building_stays_offline(real_photos, tmp_path):
    finish(start("-c", _UNCHANGED, real_photos, tmp_path))


def test_evaluating_and_adding_rain_import_no_training_library():
    code = (
        "import sys, prrn_jax.augment, prrn_jax.evaluate.report, prrn_jax.weights.average\n"
        "print(sorted({'tensorflow_datasets', 'grain', 'orbax'} & set(sys.modules)))"
    )
    assert finish(start("-c", code)).startswith("[]")
