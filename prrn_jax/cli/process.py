"""What a command changes for its whole process. Importing the package changes none of it."""

import logging
import os
import sys
import warnings
from typing import Any

from prrn_jax.media.files import MAX_PIXELS
from prrn_jax.runtime import collect_garbage_lazily, keep_freed_memory


def _unless_late_write(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """After a failed save, each write still under way would print a traceback on finding Orbax's event loop closed."""
    if str(error) != "Event loop is closed":
        sys.__excepthook__(kind, error, trace)


def set_up_process() -> None:
    """Quieten the libraries, let Pillow read large photos, and tune the memory. Call it before JAX starts."""
    from PIL import Image

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA's own notes
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)
    sys.excepthook = _unless_late_write
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
    warnings.filterwarnings("ignore", module="PIL")  # of odd metadata, which goes along all the same
    keep_freed_memory()
    collect_garbage_lazily()
