"""The work that tools/benchmark.py times. Each case is set up in a process of its own, and returns what to repeat."""

import itertools
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np

from prrn_jax.cores import core_devices, cpu_alone
from prrn_jax.degrade.recipe import RECIPES, StreakRecipe
from prrn_jax.infer.derainer import Derainer
from prrn_jax.model.architectures import find_network
from prrn_jax.model.network import Network
from prrn_jax.model.shape import ModelShape
from prrn_jax.runtime import cores, plug_heap_gaps
from prrn_jax.sources.feed import Batch
from prrn_jax.train.config import Config
from prrn_jax.weights import STREAKS, Part, Weights

Work = Callable[[], Any]
_plugs: list[object] = []  # kept for the life of a contestant's process, as training keeps them
PHOTO = (720, 1280)
FOLDER_SIZE = 8
CLIP_LENGTH = 24
MATRIX_SIDE = 1024
_RAIN = StreakRecipe(1.0, (0.7, 0.9), (30.0, 50.0), (0.5, 0.7), (0.3, 0.4))
_NONE = replace(_RAIN, chance=0.0)


def _prrn(shape: ModelShape) -> Network:
    return find_network("prrn", asdict(shape))


def _pictures(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random((*shape, 3), np.float32)


def _torch(array: np.ndarray) -> tuple[Any, Any, Callable[[], None]]:
    """PyTorch, the pictures on its device in channels-last layout, and the wait for that device."""
    import torch

    torch.set_flush_denormal(True)  # as XLA does; they can halve a step's pace
    if not torch.cuda.is_available():
        return torch, torch.from_numpy(array).permute(0, 3, 1, 2), lambda: None
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True  # TF32 is JAX's default too
    return torch, torch.from_numpy(array).permute(0, 3, 1, 2).cuda(), torch.cuda.synchronize


def on_one_core(case: Callable[[], Work]) -> Work:
    """The case in a process that is kept to one core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return case()


def _stepper(config: Config, finish: Callable[[Any], Any], like: Any) -> Any:
    """What `prrn train` would step with."""
    from prrn_jax.train.backend import start_backend
    from prrn_jax.train.devices import find_devices
    from prrn_jax.train.fitting import fitting_steppers, new_stepper
    from prrn_jax.train.loop import learner_of

    start_backend(config.hosts, config.train)
    devices, learner = find_devices(config.train), learner_of(config, Weights({}))
    state = learner.initial_state(learner.network.init(0))
    build = partial(new_stepper, devices=devices, state=state, finish=finish, like=like)
    return next(fitting_steppers(learner, devices, config.data.crop, build))[1]


def matrix_products() -> Work:
    """Thirty-two products on each core, or on the accelerator."""
    devices = core_devices(cores()) if cpu_alone() else jax.local_devices()
    matrices = [jax.device_put(np.full((MATRIX_SIDE,) * 2, 1 / MATRIX_SIDE, np.float32), on) for on in devices]
    power = jax.jit(lambda a: jax.lax.fori_loop(0, 32, lambda _, b: b @ a, a))
    return lambda: 64 * MATRIX_SIDE**3 * len(jax.block_until_ready([power(matrix) for matrix in matrices]))


def jax_step(config: Config) -> Work:
    """One training step on a batch that is loaded already."""
    pictures = _pictures(config.train.batch_size, config.data.crop, config.data.crop)
    loaded = Batch(pictures, 0.9 * pictures)
    stepper = _stepper(config, lambda batch: batch, loaded)
    batch = stepper.load(loaded)
    _plugs.extend(plug_heap_gaps())
    return lambda: stepper.advance(batch)()


def loading(config: Config, *, crops: int, with_rain: bool = False) -> Work:
    """The host's part of loading this many crops, and perhaps the device's, with no step to hide behind."""
    from prrn_jax.sources.mixture import open_feeds

    feed = open_feeds(config.data, config.rain, batch_size=config.train.batch_size, seed=config.seed).train
    steps = crops // config.train.batch_size
    finish, starts = jax.jit(feed.finish) if with_rain else lambda loaded: loaded, itertools.count(0, steps)

    def work() -> int:
        first = next(starts)
        for loaded in feed.batches(range(first, first + steps)):
            jax.block_until_ready(finish(loaded))
        return steps * config.train.batch_size

    return work


def torch_step(config: Config, *, compiled: bool, micro_batch: int) -> Work:
    """The same step in PyTorch."""
    from torch_training import Trainer
    from torch_twin import Twin

    _, pictures, wait = _torch(_pictures(config.train.batch_size, config.data.crop, config.data.crop))
    model = Twin(config.model, _prrn(config.model).init(0)).to(pictures.device)
    for region in (*model.blocks, model.miam) if compiled else ():
        region.compile(dynamic=False)  # PyTorch's advice for repeated blocks: equal ones compile once
    trainer, targets = Trainer(model, config), 0.9 * pictures
    return lambda: (trainer.step(pictures, targets, micro_batch=micro_batch), wait())


def jax_inference(shape: ModelShape, size: tuple[int, int]) -> Work:
    """A loaded model on one picture, with its tiling and its checks."""
    derainer, picture = (
        Derainer(Weights({STREAKS: Part("prrn", asdict(shape), _prrn(shape).init(0))})),
        _pictures(*size),
    )
    return lambda: derainer(picture)


def torch_inference(shape: ModelShape | None, size: tuple[int, int]) -> Work:
    """The twin, or PReNet's layers if there is no shape."""
    from torch_twin import PReNetLayers, Twin

    torch, picture, wait = _torch(_pictures(1, *size))
    model = (Twin(shape, _prrn(shape).init(0)) if shape else PReNetLayers()).to(picture.device)
    return torch.inference_mode()(lambda: (model(picture), wait()))


def _rainy_frames(size: tuple[int, int], count: int) -> list[np.ndarray]:
    """A pan over a scene, with new rain in each frame: a dry picture would be passed over quickly."""
    from prrn_jax import add_rain
    from prrn_jax.datasets.scenes import make_scene

    scene, recipe = (
        make_scene(0, size[1] + 4 * count)[0],
        replace(RECIPES["streaks"], convolved=_NONE, crossing=_NONE, streaks=_RAIN),
    )
    return [add_rain(scene[: size[0], 4 * number :][:, : size[1]], number, recipe) for number in range(count)]


def _derain(given: Path, output: Path) -> Work:
    from prrn_jax.cli.main import main

    return lambda: main(["derain", str(given), "-o", str(output), "--overwrite"])


def derain_folder(folder: Path) -> Work:
    """`prrn derain` with the shipped weights, from rainy JPEG files to JPEG files."""
    from prrn_jax.media.images import Picture, write_picture

    for number, frame in enumerate(_rainy_frames(PHOTO, FOLDER_SIZE)):
        write_picture(folder / f"in/{number}.jpg", Picture(frame))
    return _derain(folder / "in", folder / "out")


def derain_video(path: Path, size: tuple[int, int], *, with_neighbours: bool) -> Work:
    """`prrn derain` from a rainy H.264 file to another; or the photo model alone, on decoded frames."""
    import av

    from prrn_jax import load

    frames = _rainy_frames(size, CLIP_LENGTH)
    if not with_neighbours:
        return lambda: sum(1 for _ in load().each(frames))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "20"}, width=size[1], height=size[0])
        for frame in (*(av.VideoFrame.from_ndarray(rgb, "rgb24") for rgb in frames), None):
            container.mux(stream.encode(frame))
    return _derain(path, path.with_stem("out"))


def step_arithmetic(config: Config) -> float:
    """The operations of a training step by the textbook: three times the forward pass's products."""

    def count(jaxpr: Any) -> float:
        total = 0.0
        for equation in jaxpr.eqns:
            shapes, size = (
                [var.aval.shape for var in equation.invars],
                equation.outvars[0].aval.size if equation.outvars else 0,
            )
            if equation.primitive.name == "conv_general_dilated":
                total += 2 * size * np.prod(shapes[1][:3])
            elif equation.primitive.name == "dot_general":
                total += 2 * size * np.prod([shapes[0][axis] for axis in equation.params["dimension_numbers"][0][0]])
            inner = sum(count(sub) for sub in jax.extend.core.jaxprs_in_params(equation.params))
            total += inner * equation.params.get("length", 1)
        return total

    model = partial(_prrn(config.model), _prrn(config.model).init(0))
    return 3 * count(
        jax.make_jaxpr(model)(_pictures(config.train.batch_size, config.data.crop, config.data.crop)).jaxpr
    )
