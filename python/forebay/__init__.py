"""Forebay, a caching allocator: one pool for every library in the process.

Importing this package loads nothing else. Each framework has a module with an `install()`:
forebay.torch, forebay.cupy, forebay.numba, forebay.rmm, forebay.cuda_core and forebay.numpy.
forebay.onnxruntime has a `provider()`.
"""

import os
from ctypes import sizeof

try:
    from forebay._capi import Status
except ModuleNotFoundError:
    raise ImportError(
        "Forebay has not been built. Install it with pip, or in a checkout run scripts/build.sh."
    ) from None

from forebay import _capi, _native
from forebay._buffer import Buffer
from forebay._device import (
    Backend,
    Device,
    Kind,
    Memory,
    OptionValue,
    PoolReport,
    backends,
    load_plugin,
)
from forebay._errors import (
    AsleepError,
    Error,
    InUseError,
    InvalidArgumentError,
    OutOfMemoryError,
    UnavailableError,
    UnimplementedError,
)
from forebay._jobs import Job, JobState, JobTag, jobs, trim_jobs
from forebay._native import include_dir
from forebay._overflow import allow_overflow, rebalance
from forebay._pool import Holding, Overflowed, Place, Pool, tag
from forebay._snapshot import dump_snapshot
from forebay._steps import step
from forebay._streams import Stream
from forebay._watch import stats_json, stats_prometheus

__all__ = [
    "AsleepError",
    "Backend",
    "Buffer",
    "Device",
    "Error",
    "Holding",
    "InUseError",
    "InvalidArgumentError",
    "Job",
    "JobState",
    "JobTag",
    "Kind",
    "Memory",
    "OptionValue",
    "OutOfMemoryError",
    "Overflowed",
    "Place",
    "Pool",
    "PoolReport",
    "Status",
    "Stream",
    "UnavailableError",
    "UnimplementedError",
    "allow_overflow",
    "backends",
    "configure",
    "dump_flight",
    "dump_snapshot",
    "include_dir",
    "jobs",
    "load_plugin",
    "rebalance",
    "stats",
    "stats_json",
    "stats_prometheus",
    "step",
    "tag",
    "trim",
    "trim_jobs",
    "version",
]


def version() -> str:
    """The version of the library."""
    return _native.decode(_native.library().forebay_version())


def configure(device: str | Device | None = None, **options: OptionValue) -> None:
    """Sets options, such as limit="20GiB". Raises InUseError once the device has a pool."""
    Device(device).configure(**options)


def stats(device: str | Device | None = None) -> dict[str, int]:
    """The counters of all the device's pools together, such as live_bytes and reserved_bytes.

    All are 0 until a pool starts. Asking starts none, so configure() may still follow. With several
    pools, `peak_reserved_bytes` is exact and the other peaks are estimates.
    """
    total = _capi.forebay_stats()
    _native.library().forebay_get_device_stats(Device(device), total, sizeof(total))
    return _native.as_dict(total)


def trim(device: str | Device | None = None, target_bytes: int = 0) -> None:
    """Returns cached memory to the device, until its pools hold `target_bytes` together."""
    target = _native.unsigned("target_bytes", target_bytes)
    _native.library().forebay_trim_pools(Device(device), target)


def dump_flight(path: str | os.PathLike[str] | None = None) -> None:
    """Writes the flight recorder's file now, by default where the option `flight` says."""
    _native.library().forebay_dump_flight(_native.encode_path(path))
