import errno
import json
import os
import re
import shutil
import signal
import socket
import time

import jax
import numpy as np
import pytest
from helpers import QUICK, ROOT, finish, flags, metrics, save_photos, start

from prrn_jax.media.writing import locked
from prrn_jax.train import checkpoints, loop
from prrn_jax.weights import load_weights


@pytest.fixture(scope="module")
def command(photos):
    def arguments(workdir, config="teacher:tiny", **overrides):
        settings = QUICK | {
            "data.clean_dir": photos,
            "train.steps": 12,
            "train.log_every": 3,
            "train.checkpoint_every": 4,
        }
        settings |= {"train.devices": 1} | {name.replace("__", "."): value for name, value in overrides.items()}
        return [f"--config={config}", f"--workdir={workdir}", *flags(settings)]

    return arguments


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    from prrn_jax.cli.main import main

    workdir = tmp_path_factory.mktemp("finished")
    assert main(["train", *command(workdir)]) == 0
    return workdir


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def assert_identical(a, b):
    for name in ("weights.safetensors", "metrics.jsonl"):
        assert (a / name).read_bytes() == (b / name).read_bytes(), name


def wait_for(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_tiny_learns(prrn, photos, tmp_path):
    settings = {"data.clean_dir": photos, "train.devices": 1}
    printed = prrn("train", "--config=teacher:tiny", "--workdir", tmp_path, *flags(settings))
    lines = metrics(tmp_path)
    assert lines[-1]["step"] == 150
    assert np.mean([line["loss"] for line in lines[-3:]]) < 0.85 * lines[0]["loss"]
    assert lines[-1]["val_psnr"] > lines[-1]["val_input_psnr"]
    assert "would take about" in printed.err
    assert all(list(tmp_path.glob(pattern)) for pattern in ("sheets/*.png", "tensorboard/events.*", "config.json"))


def test_overrides_alone_train_the_same_student(prrn, command, finished, real_photos, tmp_path):
    common = {"init_from": finished, "data__real_dir": real_photos, "train__steps": 4}
    prrn("train", *command(tmp_path / "a", "student:tiny", **common))
    prrn("train", *command(tmp_path / "b", stage="student", train__learning_rate=1e-4, **common))
    assert_identical(tmp_path / "a", tmp_path / "b")
    last = metrics(tmp_path / "a")[-1]
    assert last["loss"] == pytest.approx(20 * last["reconstruction"] + 0.001 * last["alignment"])
    assert last["alignment"] > 0
    assert len(load_weights(tmp_path / "a").fingerprints) == len(load_weights(finished).fingerprints) + 3


def test_a_finished_run_is_extended_on_other_devices_with_its_milestones(prrn, command, run):
    before = metrics(run)
    assert "has finished" in prrn("train", *command(run)).err
    prrn("train", *command(run, train__steps=30, train__devices=4, train__parallel="pmap"))
    prrn("train", *command(run, train__steps=33))
    lines = metrics(run)
    assert lines[: len(before)] == before
    assert [line["step"] for line in lines] == list(range(3, 34, 3))
    assert {line["lr"] for line in lines[2:]} == {lines[0]["lr"] / 2}


def test_other_changes_are_refused_on_resume(prrn, command, run, finished, tmp_path):
    assert "config.seed=0" in prrn("train", *command(run, seed=1), status=1).err
    others = save_photos(tmp_path / "others", ["a.png", "b.png"], 50)
    assert "photos differ" in prrn("train", *command(run, data__clean_dir=others), status=1).err
    assert_identical(run, finished)


def test_a_second_process_is_refused(prrn, command, run):
    with locked(run):
        assert "Another process" in prrn("train", *command(run), status=1).err


def test_a_damaged_checkpoint_is_named_and_the_one_before_used(prrn, command, run, finished):
    for path in (run / "checkpoints/12").rglob("d/*"):  # all, since some hold superseded indexes that nothing reads
        path.write_bytes(bytes(path.stat().st_size))
    printed = prrn("train", *command(run)).err
    assert "checkpoints/12 is damaged" in printed
    assert "at step 8" in printed
    assert_identical(run, finished)


def test_a_full_disk_leaves_the_last_checkpoint(prrn, command, run, monkeypatch):
    def full(self, path, _):
        path.mkdir()
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.ocp.Checkpointer, "save", full)
        assert "disk is full" in prrn("train", *command(run, train__steps=30), status=1).err
    assert "at step 12" in prrn("train", *command(run, train__steps=30)).err


def test_a_device_that_runs_out_of_memory_goes_on_with_smaller_micro_batches(
    prrn, command, finished, tmp_path, monkeypatch
):
    failures = {6}

    def fail_once(step, *_):
        if step in failures:
            raise jax.errors.JaxRuntimeError(f"RESOURCE_EXHAUSTED: Out of memory at step {failures.pop()}")

    monkeypatch.setattr(loop, "_require_finite", fail_once)
    printed = prrn("train", *command(tmp_path)).err
    assert re.search(r"in 1 micro-batch.*from step 4.*in 2 micro-batch", printed, re.S)
    for line, expected in zip(metrics(tmp_path), metrics(finished), strict=True):
        assert line == pytest.approx(expected, rel=1e-3)


def test_the_cores_resume_bit_for_bit(prrn, command, tmp_path):
    settings = {"train__devices": 2, "train__milestones": 5, "train__optimizer": "soap", "train__average": 0.9}
    assert "under cores" in prrn("train", *command(tmp_path / "whole", **settings)).err
    shutil.copytree(tmp_path / "whole", tmp_path / "resumed", ignore=shutil.ignore_patterns("12", "weights.*"))
    assert "at step 8" in prrn("train", *command(tmp_path / "resumed", **settings)).err
    assert_identical(tmp_path / "resumed", tmp_path / "whole")


@pytest.mark.slow
def test_the_papers_batch_of_12_trains_the_same_on_eight_devices(prrn, command, tmp_path):
    settings = {"data__pairs": 12, "train__steps": 3}
    prrn("train", *command(tmp_path / "one", "teacher", **settings))
    eight = command(tmp_path / "eight", "teacher", train__devices=0, train__parallel="jit", **settings)
    assert "12 does not divide among 8 devices. It stays 12" in finish(start(ROOT / "run.py", *eight, devices=8))
    assert metrics(tmp_path / "eight") == [pytest.approx(line, rel=1e-4) for line in metrics(tmp_path / "one")]


def test_a_loss_that_is_not_finite_stops_the_run(prrn, command, tmp_path):
    printed = prrn("train", *command(tmp_path, train__learning_rate=1e12, train__checkpoint_every=1), status=1)
    assert "not finite" in printed.err
    assert all(np.isfinite(value).all() for value in load_weights(tmp_path).parts["streaks"].params.values())
    assert checkpoints.Checkpoints(tmp_path / "checkpoints").steps()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits(prrn, command, finished, tmp_path, monkeypatch, number):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_require_finite", lambda step, *_: step == 4 and signal.raise_signal(number))
        prrn("train", *command(tmp_path), status=128 + number)
    assert checkpoints.Checkpoints(tmp_path / "checkpoints").steps() == [4, 5]
    prrn("train", *command(tmp_path))
    assert_identical(tmp_path, finished)


def test_killed_during_a_save_and_resumed(prrn, command, finished, tmp_path):
    process = start(ROOT / "run.py", *command(tmp_path), devices=4)
    wait_for(
        lambda: (tmp_path / "checkpoints/4").exists() and list(tmp_path.glob("checkpoints/partial/new*")),
        process,
    )
    process.kill()
    finish(process, -signal.SIGKILL)
    assert "Resuming" in prrn("train", *command(tmp_path)).err
    assert_identical(tmp_path, finished)


@pytest.mark.slow
def test_a_student_on_fresh_rain_survives_kills_at_random_moments(command, finished, real_photos, tmp_path):
    def student(workdir):
        settings = {
            "init_from": finished,
            "data__real_dir": real_photos,
            "train__steps": 120,
            "data__recipe": "wide",
        }
        return start(ROOT / "run.py", *command(workdir, "student:small", train__milestones=0.5, **settings))

    finish(student(tmp_path / "whole"))
    for step, delay in zip((4, 40, 64), np.random.default_rng(0).uniform(0, 0.2, 3), strict=True):
        process = student(tmp_path / "killed")
        wait_for((tmp_path / f"killed/checkpoints/{step}").exists, process)
        time.sleep(delay)
        process.kill()
        finish(process, -signal.SIGKILL)
    finish(student(tmp_path / "killed"))
    assert_identical(tmp_path / "killed", tmp_path / "whole")


@pytest.mark.slow
def test_two_processes_agree_with_one_and_resume(prrn, command, finished, real_photos, tmp_path):
    settings = {
        "init_from": finished,
        "data__real_dir": real_photos,
        "loss__alignment": 1000,
        "train__milestones": 5,
    }
    prrn("train", *command(tmp_path / "one", "student:tiny", **settings))
    for steps in (6, 12):
        with socket.create_server(("127.0.0.1", 0)) as free:
            hosts = {
                "hosts__coordinator": f"127.0.0.1:{free.getsockname()[1]}",
                "hosts__count": 2,
                "train__steps": steps,
            }
        arguments = [command(tmp_path / "two", "student:tiny", hosts__index=n, **settings, **hosts) for n in (0, 1)]
        for process in [start(ROOT / "run.py", *words) for words in arguments]:
            assert "on 2 host(s)" in finish(process)
    for one, two in zip(metrics(tmp_path / "one"), metrics(tmp_path / "two"), strict=True):
        assert (two["loss"], two["gradient_norm"]) == pytest.approx((one["loss"], one["gradient_norm"]), rel=1e-4)


_PEAK = """
import json, sys
from prrn_jax.cli.main import main
from prrn_jax.train import loop
peaks = []
status = lambda: open("/proc/self/status").read()
loop._require_finite = lambda *_: peaks.append(int(status().split("VmHWM:")[1].split()[0]) // 1024)
assert main(["train", *sys.argv[1:]]) == 0
print("PEAKS", json.dumps([peaks[len(peaks) // 4], peaks[-1]]))
"""


@pytest.mark.slow
def test_memory_is_flat_over_steps_and_photos(command, tmp_path):
    def peaks(count, name, steps):
        photos = save_photos(tmp_path / str(count), [f"{n}.jpg" for n in range(count)], height=512, width=512)
        settings = {"data__clean_dir": photos, "train__steps": steps, "train__checkpoint_every": 100}
        arguments = command(
            tmp_path / name, "teacher:small", model__miam_level=0, train__validate_every=100, **settings
        )
        return json.loads(finish(start("-c", _PEAK, *arguments)).split("PEAKS")[1].splitlines()[0])

    peaks(30, "compile", 1)
    (early, late), (_, with_many) = peaks(30, "few", 1200), peaks(300, "many", 300)
    assert late - early < 60  # MiB
    assert with_many - late < 150  # the added photos and their depth are 340 MiB
