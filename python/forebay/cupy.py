"""Forebay as CuPy's allocator, for device and pinned memory.

A block belongs to the stream that is current when it is allocated, as in CuPy's own pool.
"""

import os
from typing import Any

import cupy

import forebay
from forebay import _cuda, _native, _pool, _streams

__all__ = ["OutOfMemoryError", "allocate", "allocate_pinned", "install"]

# CuPy reads this on import. With it, even Stream.null stands for the per-thread stream.
_PER_THREAD = int(os.getenv("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0")) != 0
_DEFAULT_STREAM = _streams.CUDA_PER_THREAD_STREAM if _PER_THREAD else 0


class OutOfMemoryError(forebay.OutOfMemoryError, cupy.cuda.memory.OutOfMemoryError):
    """CuPy and its users catch CuPy's class. The message is Forebay's."""

    __init__ = MemoryError.__init__
    __reduce__ = MemoryError.__reduce__


def install() -> None:
    """Gives CuPy's new arrays, on every GPU, and its pinned memory to Forebay. Earlier arrays stay
    where they are."""
    _cuda.device_count()
    cupy.cuda.set_allocator(allocate)
    cupy.cuda.set_pinned_memory_allocator(allocate_pinned)


def allocate(size: int) -> Any:
    """A cupy.cuda.MemoryPointer. This is the function for cupy.cuda.using_allocator."""
    block = _Block(size, "device")
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.ptr, size, block, block.device), 0)


def allocate_pinned(size: int) -> Any:
    """A cupy.cuda.PinnedMemoryPointer."""
    return cupy.cuda.PinnedMemoryPointer(_Block(size, "pinned"), 0)


class _Block:
    """Owns a block. It has the `ptr` and `size` that CuPy reads from pinned memory."""

    __slots__ = ("_stream", "device", "ptr", "size")

    # At exit, the module's globals may be gone before a block is.
    _library = staticmethod(_native.library)
    _current_stream = staticmethod(cupy.cuda.get_current_stream)

    def __init__(self, size: int, kind: forebay.Kind) -> None:
        self.ptr = 0
        self.size = size
        self.device = cupy.cuda.runtime.getDevice()
        self._stream = self._current_stream(self.device).ptr or _DEFAULT_STREAM
        try:
            self.ptr = _pool.allocate(_cuda.default_pool(self.device, kind), size, self._stream)
        except forebay.OutOfMemoryError as error:
            raise OutOfMemoryError(str(error)) from None

    def __del__(self) -> None:
        if not self.ptr:
            return
        # Naming the stream lets Forebay see a capture on it. But only a current stream is surely
        # alive: even one that we held could have been finalised first, in a dead cycle.
        if self._stream and self._stream == self._current_stream(self.device).ptr:
            self._library().forebay_free_on(self.ptr, self._stream)
        else:
            self._library().forebay_free(self.ptr)
