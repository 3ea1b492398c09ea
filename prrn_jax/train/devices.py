"""Running a per-device function on all devices of all hosts, under `jit` with sharding or under `pmap`."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from prrn_jax.errors import UserError
from prrn_jax.runtime import cores
from prrn_jax.train.config import Config
from prrn_jax.train.step import AXIS


def start_backend(config: Config) -> None:
    """Join the other hosts, and make a device of each CPU core. Call it before JAX computes anything."""
    hosts, train = config.hosts, config.train
    chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen:
        # XLA spreads one step over cores poorly, and the crops of a batch well.
        shares = [n for n in range(1, cores() + 1) if train.batch_size % (n * max(train.micro_batch, 1)) == 0]
        alone = hosts.count == 1 and not hosts.auto
        with contextlib.suppress(RuntimeError):  # the caller has started JAX already
            jax.config.update("jax_num_cpu_devices", train.devices or (max(shares, default=1) if alone else 1))
    if hosts.auto:
        jax.distributed.initialize()
    elif hosts.count > 1:
        jax.distributed.initialize(
            hosts.coordinator,
            hosts.count,
            hosts.index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=hosts.coordinator,
        )


def from_first_host(value: Any) -> Any:
    """Host 0's arrays, on every host."""
    return multihost_utils.broadcast_one_to_all(value) if jax.process_count() > 1 else value


def on_any_host(flag: bool) -> bool:
    return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag


class Devices:
    """The devices of a run: each holds the whole state and a share of the batch."""

    def __init__(self, config: Config) -> None:
        train = config.train
        if train.devices > jax.local_device_count():
            raise UserError(f"train.devices is {train.devices}, but JAX finds {jax.local_device_count()} here.")
        self._local = train.devices or jax.local_device_count()
        self.all = [d for host in range(jax.process_count()) for d in jax.local_devices(host)[: self._local]]
        if train.batch_size % len(self.all):
            raise UserError(
                f"A batch of {train.batch_size} can't be divided among {len(self.all)} devices. "
                "Change --config.train.batch_size, or use fewer with --config.train.devices."
            )
        self.share = train.batch_size // len(self.all)
        on_host = self.share * self._local
        self.slots = range(jax.process_index() * on_host, (jax.process_index() + 1) * on_host)
        self._pmap = train.parallel == "pmap"
        self._mesh = Mesh(np.array(self.all), (AXIS,))

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        return jax.make_array_from_process_local_data(NamedSharding(self._mesh, spec), tree)

    def replicate(self, tree: Any) -> Any:
        if self._pmap:
            return jax.tree.map(lambda x: np.stack([x] * self._local), tree)
        return self._put(jax.tree.map(np.array, tree), PartitionSpec())

    def split(self, batch: Any) -> Any:
        """This host's slots of a batch, shared among its devices."""
        if self._pmap:
            return jax.tree.map(lambda x: x.reshape(self._local, -1, *x.shape[1:]), batch)
        return self._put(batch, PartitionSpec(AXIS))

    def fetch(self, tree: Any) -> Any:
        """A copy of replicated arrays on this host."""
        copies = jax.tree.map(lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x[:1]), tree)
        return jax.tree.map(lambda x: x[0], copies) if self._pmap else copies

    def map_batch(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function from a share of the batch to a share of the batch."""
        if self._pmap:
            return jax.pmap(function, devices=self.all)
        shares = PartitionSpec(AXIS)
        return jax.jit(jax.shard_map(function, mesh=self._mesh, in_specs=shares, out_specs=shares, check_vma=False))

    def map_step(self, step: Callable[[Any, Any], Any]) -> Any:
        """A function from the state and a share of the batch to replicated results. It consumes the state."""
        if self._pmap:
            return jax.pmap(step, AXIS, devices=self.all, donate_argnums=0)
        whole = PartitionSpec()
        mapped = jax.shard_map(
            step, mesh=self._mesh, in_specs=(whole, PartitionSpec(AXIS)), out_specs=whole, check_vma=False
        )
        return jax.jit(mapped, donate_argnums=0)
