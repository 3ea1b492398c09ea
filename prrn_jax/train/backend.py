"""Starting JAX for training: joining the other hosts, and minding the GPUs."""

import contextlib
import logging
import os
import shutil
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from prrn_jax.runtime import cores
from prrn_jax.train.config import Hosts, Train

log = logging.getLogger(__name__)


def cpu_workers(train: Train) -> int:
    """Among how many devices a CPU shares a batch: XLA spreads one step over cores poorly, and its crops well."""
    dividing = [n for n in range(1, cores() + 1) if train.batch_size % (n * max(train.micro_batch, 1)) == 0]
    return train.devices or max(dividing, default=1)


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """This task's share of the GPUs that it sees. Left to itself, JAX takes one, even for a node's only task."""
    visible, tasks = environment.get("CUDA_VISIBLE_DEVICES"), environment.get("SLURM_NTASKS")
    if not (visible and tasks and "SLURM_LOCALID" in environment):
        return None
    count, on_node = len(visible.split(",")), -(-int(tasks) // int(environment.get("SLURM_STEP_NUM_NODES", 1)))
    if count < on_node:  # Slurm has bound each task to its own
        return list(range(count))
    share, index = count // on_node, int(environment["SLURM_LOCALID"])
    return list(range(index * share, (index + 1) * share))


def _mind_unused_gpu() -> None:
    if jax.default_backend() != "cpu" or not shutil.which("nvidia-smi"):
        return
    hidden = [name for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES") if os.environ.get(name) in ("cpu", "", "-1")]
    remedy = "Run `pip install -U '.[cuda]'` in the prrn-jax checkout, or '.[cuda12]' for a driver older than 580."
    log.warning(
        "This machine has NVIDIA's driver, but JAX is about to train on the CPU. %s",
        f"To use the GPU, unset {hidden[0]}." if hidden else remedy,
    )


def start_backend(hosts: Hosts, train: Train) -> None:
    """Join the other hosts, and make the CPU devices that `jit` or `pmap` need. Call it before JAX computes."""
    alone = hosts.count == 1 and not hosts.auto
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and not (alone and train.parallel == "auto"):
        with contextlib.suppress(RuntimeError):  # the caller has started JAX already
            jax.config.update("jax_num_cpu_devices", cpu_workers(train) if alone else train.devices or 1)
    if hosts.auto:
        jax.distributed.initialize(local_device_ids=slurm_gpus(os.environ))
    elif hosts.count > 1:
        jax.distributed.initialize(
            hosts.coordinator,
            hosts.count,
            hosts.index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=hosts.coordinator,
        )
    _mind_unused_gpu()


def from_first_host(value: Any) -> Any:
    """Host 0's arrays, on every host."""
    return multihost_utils.broadcast_one_to_all(value) if jax.process_count() > 1 else value


def on_any_host(flag: bool) -> bool:
    """Whether any host has the flag set."""
    return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag
