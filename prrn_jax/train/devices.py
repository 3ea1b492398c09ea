"""The devices of a run, and each one's share of the batch."""

import logging
import math
from dataclasses import dataclass
from typing import Any

import jax

from prrn_jax.cores import core_devices, cpu_alone
from prrn_jax.errors import UserError
from prrn_jax.train.backend import cpu_workers
from prrn_jax.train.config import Train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Devices:
    """The devices of all hosts, and how they work together."""

    all: tuple[Any, ...]
    parallel: str  # "cores", "jit" or "pmap"
    share: int  # slots of the batch on each

    @property
    def local(self) -> int:
        """How many are on this host."""
        return len(self.all) // jax.process_count()

    @property
    def slots(self) -> range:
        """This host's slots of the batch."""
        on_host = self.share * self.local
        return range(jax.process_index() * on_host, (jax.process_index() + 1) * on_host)

    @property
    def total_slots(self) -> int:
        """The batch's size, rounded up to what the devices divide."""
        return self.share * len(self.all)


def find_devices(train: Train) -> Devices:
    """The devices that these settings ask for, once the backend has started."""
    if train.parallel == "auto" and cpu_alone():
        found, parallel = core_devices(cpu_workers(train)), "cores"
    else:
        if train.devices > jax.local_device_count():
            raise UserError(f"train.devices is {train.devices}, but JAX finds {jax.local_device_count()} here.")
        hosts = (jax.local_devices(host)[: train.devices or None] for host in range(jax.process_count()))
        found, parallel = tuple(device for host in hosts for device in host), train.parallel.replace("auto", "jit")
    devices = Devices(found, parallel, math.ceil(train.batch_size / len(found)))
    if spare := devices.total_slots - train.batch_size:
        log.info(
            "A batch of %d does not divide among %d devices. It stays %d, filled up with %d crop(s) that count for "
            "nothing. --config.train.batch_size=%d would learn from those too.",
            train.batch_size, len(found), train.batch_size, spare, devices.total_slots,
        )  # fmt: skip
    return devices
