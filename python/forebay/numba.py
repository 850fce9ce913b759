"""Forebay as Numba's memory manager for CUDA.

Call install(), or set NUMBA_CUDA_MEMORY_MANAGER=forebay.numba.
"""

import ctypes
import weakref
from functools import partial
from typing import Any

from numba import cuda

from forebay import InUseError, Pool, UnimplementedError, _cuda, _native, _pool

__all__ = ["MemoryManager", "install"]


def install() -> None:
    """Gives Numba's device arrays to Forebay. Call it before Numba uses a GPU: a context keeps the
    manager that it started with."""
    _cuda.device_count()
    for device in cuda.cudadrv.driver.driver.devices.values():
        context = device.primary_context
        if context is not None and not isinstance(context.memory_manager, MemoryManager):
            raise InUseError(
                f"Numba has already started cuda:{device.id} with another memory manager. Call "
                "forebay.numba.install() before it uses a GPU."
            )
    cuda.set_memory_manager(MemoryManager)


class MemoryManager(cuda.GetIpcHandleMixin, cuda.HostOnlyCUDAMemoryManager):
    """Serves device memory. Pinned, mapped and managed memory stay with Numba.

    Numba makes one with no context to read the version, and may reset one that it never
    initialised, so only an allocation touches the device.
    """

    interface_version = 1

    def initialize(self) -> None:
        """Numba calls this whenever it activates the context. There is nothing to prepare."""

    def memalloc(self, size: int) -> Any:
        pool = self._pool
        address = _pool.allocate(pool, size, stream=0)
        # Numba never says which streams use an array, and counts on cuMemFree to wait for all.
        _native.library().forebay_record_peer(address, pool.device)
        finalizer = partial(self._release, address, size)
        return cuda.MemoryPointer(
            weakref.proxy(self.context), ctypes.c_void_p(address), size, finalizer=finalizer
        )

    def _release(self, address: int, size: int) -> None:
        # This queue frees at once, except within defer_cleanup().
        self.deallocations.add_item(_native.library().forebay_free, address, size)

    def get_memory_info(self) -> Any:
        """Counts the pool's cache as free, since an array can have it."""
        memory, stats = self._pool.device.memory(), self._pool.stats()
        cached = stats["reserved_bytes"] - stats["live_bytes"]
        return cuda.MemoryInfo(free=memory.free_bytes + cached, total=memory.total_bytes)

    def get_ipc_handle(self, memory: Any) -> Any:
        if self._pool.device.config()["backing"] != "chunks":
            raise UnimplementedError(
                "CUDA's IPC handles need plain allocations: set FOREBAY_CONF=backing=chunks"
            )
        return super().get_ipc_handle(memory)

    @property
    def _pool(self) -> Pool:
        return _cuda.default_pool(self.context.device.id)


_numba_memory_manager = MemoryManager  # the name that NUMBA_CUDA_MEMORY_MANAGER looks for
