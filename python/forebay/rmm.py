"""Forebay as RMM's memory resource, and so as the allocator of cuDF and the rest of RAPIDS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import rmm

from forebay import Pool, _cuda, _native, _pool, _streams

__all__ = ["install", "resource"]

_ALIGNMENT = 256  # which RMM promises, whatever min_chunk_size is


def install() -> None:
    """Makes the default pool of each GPU its current resource. A pool starts at its first use."""
    for index in range(_cuda.device_count()):
        rmm.mr.set_per_device_resource(index, _resource(partial(_cuda.default_pool, index)))


def resource(pool: Pool) -> Any:
    """An rmm.mr.DeviceMemoryResource that draws on `pool`."""
    return _resource(lambda: pool)


def _resource(find_pool: Callable[[], Pool]) -> Any:
    # RMM promises a live stream with each call, and turns a MemoryError into rmm::out_of_memory.
    free_on = _native.library().forebay_free_on

    def allocate(nbytes: int, stream: _streams.CudaStream) -> int:
        return _pool.allocate(find_pool(), nbytes, stream.__cuda_stream__()[1], _ALIGNMENT)

    def deallocate(address: int, _nbytes: int, stream: _streams.CudaStream) -> None:
        free_on(address, stream.__cuda_stream__()[1])

    return rmm.mr.CallbackMemoryResource(allocate, deallocate)
