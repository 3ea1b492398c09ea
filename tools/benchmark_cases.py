"""The work that tools/benchmark.py times. Each case is set up in a process of its own, and returns what to repeat."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend
import numpy as np

from prrn_jax.model.functional import prrn
from prrn_jax.model.shape import ModelShape

Work = Callable[[], Any]
PHOTO = (720, 1280)
FOLDER_SIZE = 4
MATRIX_SIDE = 1024


def _pictures(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).random((*shape, 3), np.float32)


def _torch(array: np.ndarray) -> tuple[Any, Any, Callable[[], None]]:
    """PyTorch, the pictures on its device in channels-last layout, and the wait for that device."""
    import torch

    if not torch.cuda.is_available():
        return torch, torch.from_numpy(array).permute(0, 3, 1, 2), lambda: None
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True  # TF32 is JAX's default too
    return torch, torch.from_numpy(array).permute(0, 3, 1, 2).cuda(), torch.cuda.synchronize


def _devices(config: Any) -> Any:
    from prrn_jax.train.devices import Devices, start_backend

    start_backend(config)
    return Devices(config)


def matrix_products(config: Any) -> Work:
    """Eight products on each device."""
    devices = _devices(config)
    x = devices.split(np.full((len(devices.all), MATRIX_SIDE, MATRIX_SIDE), 1 / MATRIX_SIDE, np.float32))
    power = devices.map_batch(lambda a: jax.lax.fori_loop(0, 8, lambda _, b: b @ a[0], a[0])[None])
    return lambda: (power(x).block_until_ready(), 16 * MATRIX_SIDE**3 * len(devices.all))[1]


def jax_step(config: Any) -> Work:
    from prrn_jax.datasets.loader import Batch
    from prrn_jax.train.planning import plan
    from prrn_jax.train.step import initial_state, make_step

    devices = _devices(config)
    update = devices.map_step(make_step(config, plan(config, devices.all[0], devices.share)))
    state = devices.replicate(initial_state(config, prrn(config.model).init(0)))
    pictures = _pictures(config.train.batch_size, config.data.crop, config.data.crop)
    batch = devices.split(Batch(pictures, 0.9 * pictures))

    def work() -> None:
        nonlocal state
        state = jax.block_until_ready(update(state, batch)[0])

    return work


def fresh_rain(config: Any, *, steps: int) -> Work:
    """Loading and raining on `steps` batches, with nothing else to hide behind."""
    from prrn_jax.train.feeds import open_feeds

    devices, feed = _devices(config), open_feeds(config).train
    finish, starts = devices.map_batch(feed.finish), itertools.count(0, steps)

    def work() -> None:
        first = next(starts)
        for raw in feed.batches(range(first, first + steps)):
            jax.block_until_ready(finish(devices.split(raw)))

    return work


def torch_step(config: Any, *, compiled: bool, micro_batch: int) -> Work:
    from torch_twin import Twin, ssim_loss

    torch, pictures, wait = _torch(_pictures(config.train.batch_size, config.data.crop, config.data.crop))
    model = Twin(config.model, prrn(config.model).init(0)).to(pictures.device)
    adam = torch.optim.Adam(model.parameters(), fused=True)
    for region in (*model.blocks, model.miam) if compiled else ():
        region.compile(dynamic=False)  # PyTorch's advice for repeated blocks: equal ones compile once

    def work() -> None:
        adam.zero_grad()
        for part in pictures.split(micro_batch):
            with torch.autocast(part.device.type, torch.bfloat16, enabled=config.train.precision == "bfloat16"):
                output = model(part)
            (ssim_loss(output, 0.9 * part) * len(part) / len(pictures)).backward()
        adam.step()
        wait()

    return work


def jax_inference(shape: ModelShape, size: tuple[int, int]) -> Work:
    forward = jax.jit(lambda params, x: prrn(shape).bind(params)(x)[0])
    inputs = jax.device_put((prrn(shape).init(0), _pictures(1, *size)))
    return lambda: forward(*inputs).block_until_ready()


def torch_inference(shape: ModelShape | None, size: tuple[int, int]) -> Work:
    """The twin, or PReNet's layers if there is no shape."""
    from torch_twin import PReNetLayers, Twin

    torch, picture, wait = _torch(_pictures(1, *size))
    model = (Twin(shape, prrn(shape).init(0)) if shape else PReNetLayers()).to(picture.device)
    return torch.inference_mode()(lambda: (model(picture), wait()))


def derain_folder(folder: Path) -> Work:
    """`prrn derain` with the shipped weights, from JPEG files to JPEG files."""
    from prrn_jax.cli.main import main
    from prrn_jax.datasets.scenes import make_scene
    from prrn_jax.media.images import Picture, write_picture

    for number in range(FOLDER_SIZE):
        write_picture(folder / f"in/{number}.jpg", Picture(make_scene(number, PHOTO[1])[0][: PHOTO[0]]))
    return lambda: main(["derain", str(folder / "in"), "-o", str(folder / "out"), "--overwrite"])


def step_arithmetic(config: Any) -> float:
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

    model = prrn(config.model).bind(prrn(config.model).init(0))
    return 3 * count(
        jax.make_jaxpr(model)(_pictures(config.train.batch_size, config.data.crop, config.data.crop)).jaxpr
    )
