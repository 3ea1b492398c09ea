"""Time training and inference beside a PyTorch twin of the same network. Needs the `bench` extra.

The contestants take turns, so that they share the machine's changes of pace. Each lives in its own process, with its
own peak memory. Its start and first turn, which compile, are reported apart.

example: python tools/benchmark.py small derain
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import benchmark_cases as cases

from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import positive
from prrn_jax.errors import import_extra
from prrn_jax.evaluate.tables import Table, as_markdown
from prrn_jax.runtime import cores, keep_freed_memory
from prrn_jax.train.overrides import load_config, parse_overrides

PARTS = ("paper", "small", "loading", "derain", "video")
_INFERENCE_SIZES = {"paper": (256, 256), "small": (736, 1280)}
_STEPS = {"paper": 1, "small": 20}  # in a turn; SOAP renews its bases once in 20
_CROPS = 480  # loaded in a turn
_ONE_CORE = "JAX on one core"
_PRODUCTS, _PRODUCTS_ON_ONE = "matrix products", "matrix products on one core"
_PAUSE = 0.2  # seconds before a turn, in which the last contestant's threads stop spinning
_WARM_UP = 2  # untimed rounds after the first call, in which the heap is still growing
_work: list[cases.Work] = []  # in a contestant's process, its one piece of work


def _set_up(case: Callable[[], cases.Work]) -> None:
    keep_freed_memory()  # as the commands do; PyTorch gains from it too
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    _work.append(case())


def _repeated(case: Callable[[], cases.Work], count: int) -> cases.Work:
    work = case()
    return lambda: [work() for _ in range(count)]


def peak_memory() -> int:
    """In bytes. Linux's `ru_maxrss` would include the parent's peak."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _once() -> tuple[float, float, Any]:
    time.sleep(_PAUSE)
    began = time.perf_counter()
    with contextlib.redirect_stdout(None):
        result = _work[0]()
    return time.perf_counter() - began, peak_memory(), result if isinstance(result, int) else None


def race(
    title: str, contestants: Mapping[str, Callable[[], cases.Work]], rounds: int
) -> tuple[dict[str, float], dict[str, Any]]:
    """Print the contestants' times, and return their medians and results."""
    with contextlib.ExitStack() as stack:
        pools, first, results = {}, {}, {}
        for name, case in contestants.items():
            began = time.perf_counter()
            pools[name] = stack.enter_context(
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up, (case,))
            )
            results[name] = pools[name].submit(_once).result()[2]
            first[name] = time.perf_counter() - began
        turns = [{name: pool.submit(_once).result() for name, pool in pools.items()} for _ in range(_WARM_UP + rounds)]
        turns = turns[_WARM_UP:]
    times = {name: [turn[name][0] for turn in turns] for name in contestants}
    medians = {name: statistics.median(values) for name, values in times.items()}
    rows = [["", "median s", "fastest to slowest", "start and first turn s", "peak host GB"]]
    for name, values in times.items():
        spread = f"{min(values):.3f} to {max(values):.3f}"
        rows.append([name, f"{medians[name]:.3f}", spread, f"{first[name]:.1f}", f"{turns[-1][name][1] / 1e9:.2f}"])
    print(as_markdown(Table(title, rows)), end="\n\n", flush=True)
    return medians, results


def time_preset(preset: str, args: argparse.Namespace, overrides: dict[str, str]) -> None:
    """Race a preset's training step, then its inference."""
    config = load_config(f"teacher:{preset}", {"train.precision": args.precision} | overrides)
    micro_batch = args.torch_micro_batch or (1 if preset == "paper" else config.train.batch_size)
    twin = partial(cases.torch_step, config, micro_batch=micro_batch)
    contestants: dict[str, Any] = {
        "JAX": partial(cases.jax_step, config),
        "PyTorch eager": partial(twin, compiled=False),
    }
    if not args.no_compile:
        contestants["torch.compile"] = partial(twin, compiled=True)
    if preset == "small" and cores() > 1 and sys.platform == "linux" and not args.gpu:
        contestants[_ONE_CORE] = partial(cases.on_one_core, contestants["JAX"])
    rivals, steps = list(contestants)[1:], _STEPS[preset]
    contestants = {name: partial(_repeated, case, steps) for name, case in contestants.items()}
    contestants[_PRODUCTS] = cases.matrix_products
    if _ONE_CORE in rivals:
        contestants[_PRODUCTS_ON_ONE] = partial(cases.on_one_core, cases.matrix_products)
    title = f"{preset}: {steps} step(s) on {config.train.batch_size} crops of {config.data.crop}, in {args.precision}"
    times, results = race(title, contestants, args.rounds)
    for rival in rivals:
        print(f"- JAX is {times[rival] / times['JAX']:.2f} times as fast as {rival}")
    peak = results[_PRODUCTS] / times[_PRODUCTS]
    if _ONE_CORE in rivals:  # what the machine allows, which is less than its cores where it shares them
        gain = peak * times[_PRODUCTS_ON_ONE] / results[_PRODUCTS_ON_ONE]
        print(f"- matrix products gain {gain:.2f} times from all cores")
    rate = steps * cases.step_arithmetic(config) / times["JAX"]
    print(f"- {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the float32 matrix-product rate of {peak / 1e9:.0f}")

    size = _INFERENCE_SIZES[preset]
    inference = {"JAX": cases.jax_inference, "PyTorch eager": cases.torch_inference}
    print()
    times, _ = race(
        f"{preset}: inference on {size[1]}x{size[0]}",
        {n: partial(c, config.model, size) for n, c in inference.items()},
        args.rounds,
    )
    print(f"- JAX is {times['PyTorch eager'] / times['JAX']:.2f} times as fast\n")


def time_loading(rounds: int, overrides: dict[str, str]) -> None:
    """Time the stored pairs of `paper` and the fresh rain of `small`."""
    stored, fresh = (
        partial(cases.loading, load_config(f"teacher:{name}", overrides), crops=_CROPS) for name in ("paper", "small")
    )
    loaders = {"stored pairs": stored, "fresh": fresh, "fresh, with the rain": partial(fresh, with_rain=True)}
    contestants = {name: partial(cases.on_one_core, case) for name, case in loaders.items()}
    times, crops = race(f"loading {_CROPS} crops on one core", contestants, rounds)
    for name in loaders:
        print(f"- {name}: {crops[name] / times[name]:.0f} crops a second")
    print()


def time_derain(rounds: int) -> None:
    """Race `prrn derain` with PReNet's layers."""
    ours, theirs = f"prrn derain, {cases.FOLDER_SIZE} files", "PReNet's layers, 1 picture"
    with tempfile.TemporaryDirectory() as folder:
        contestants = {
            ours: partial(cases.derain_folder, Path(folder)),
            theirs: partial(cases.torch_inference, None, cases.PHOTO),
        }
        times, _ = race("1280x720 JPEGs", contestants, rounds)
    print(f"- prrn derain is {cases.FOLDER_SIZE * times[theirs] / times[ours]:.1f} times as fast")


def time_video(rounds: int) -> None:
    """Race `prrn derain` on a video with the photo model on its frames."""
    for size in (cases.PHOTO, (1080, 1920)):
        with tempfile.TemporaryDirectory() as folder:
            case = partial(cases.derain_video, Path(folder, "in.mp4"), size)
            ways = {
                "prrn derain": partial(case, with_neighbours=True),
                "photo model": partial(case, with_neighbours=False),
            }
            times, _ = race(f"{cases.CLIP_LENGTH} frames of {size[1]}x{size[0]}", ways, rounds)
        ratio = times["prrn derain"] / times["photo model"]
        pace = cases.CLIP_LENGTH / times["prrn derain"]
        print(f"- {pace:.2f} frames a second, in {ratio:.2f} times the photo model's time\n")


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument(
        "--precision", choices=("float32", "bfloat16"), default="float32", help="of both training steps"
    )
    parser.add_argument("--torch-micro-batch", type=positive, help="default: 1 for paper, as its memory needs on a CPU")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    args, rest = parser.parse_known_args()
    if not set(args.parts) <= set(PARTS):
        parser.error(f"choose parts from {', '.join(PARTS)}")
    torch = import_extra("torch", extra="bench", purpose="The benchmark")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the contestants share the accelerator
    args.gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{cores()} cores{args.gpu}; jax {cases.jax.__version__}, torch {torch.__version__}\n")
    for part in args.parts or PARTS:
        if part == "derain":
            time_derain(args.rounds)
        elif part == "video":
            time_video(args.rounds)
        elif part == "loading":
            time_loading(args.rounds, parse_overrides(rest))
        else:
            time_preset(part, args, parse_overrides(rest))


if __name__ == "__main__":
    sys.exit(guarded(main))
