import os
import tempfile
from pathlib import Path

import pytest

# Before JAX and TFDS are imported. Processes that the tests start share the data sets and compiled programs.
_scratch = tempfile.TemporaryDirectory(prefix="prrn-tests-")
os.environ.update(
    JAX_PLATFORMS="cpu",
    JAX_NUM_CPU_DEVICES="4",
    JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.2",
    XDG_CACHE_HOME=_scratch.name,
    TFDS_DATA_DIR=f"{_scratch.name}/tfds",
)
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_scratch.name}/xla")
os.environ.pop("PRRN_BRISQUE_MODEL", None)
os.environ["PRRN_NIQE_MODEL"] = _scratch.name  # which has none, so that no test fetches it

from helpers import random_weights, save_photos  # noqa: E402

from prrn_jax.cli.main import main  # noqa: E402
from prrn_jax.weights import save_weights  # noqa: E402


@pytest.fixture
def prrn(capsys):
    """Run the `prrn` command, check its status, and return what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        result = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert result == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return save_photos(tmp_path_factory.mktemp("photos"), [f"{n}.png" for n in range(6)])


@pytest.fixture(scope="session")
def real_photos(tmp_path_factory):
    return save_photos(tmp_path_factory.mktemp("real"), [f"{n}.jpg" for n in range(3)], 100)


@pytest.fixture(scope="session")
def weights_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "mini.safetensors"
    save_weights(path, random_weights(atmosphere=True))
    return path


@pytest.fixture(scope="session")
def test_data():
    if not os.path.isdir(os.environ.get("PRRN_TEST_DATA", "")):
        pytest.skip("PRRN_TEST_DATA does not name a folder with the BRISQUE model and the benchmark samples")
    return Path(os.environ["PRRN_TEST_DATA"])


@pytest.fixture
def toy_brisque(tmp_path_factory, monkeypatch):
    """A BRISQUE model with two support vectors."""
    folder = tmp_path_factory.mktemp("brisque")
    header = "svm_type epsilon_svr\nkernel_type rbf\ngamma 0.05\ntotal_sv 2\nrho -20\nSV\n"
    (folder / "allmodel").write_text(header + "50 1:0.5 2:-0.5 \n-30 3:0.25 36:-1 \n")
    (folder / "allrange").write_text("x\n-1 1\n" + "".join(f"{n} -1 3\n" for n in range(1, 37)))
    monkeypatch.setenv("PRRN_BRISQUE_MODEL", str(folder))
    return folder
