"""Forebay, a caching allocator: one pool for every library in the process."""

import ctypes

from . import _native
from ._native import include_dir

__all__ = ["include_dir", "stats"]


def stats(device: str = "cuda") -> dict[str, int]:
    """The counters of the device's default pool."""
    library = _native.library()
    found, pool, counters = ctypes.c_void_p(), ctypes.c_void_p(), _native.Stats()
    _native.check(library.forebay_find_device(device.encode(), ctypes.byref(found)))
    _native.check(library.forebay_default_pool(found, ctypes.byref(pool)))
    size = ctypes.c_size_t(ctypes.sizeof(counters))
    _native.check(library.forebay_get_stats(pool, ctypes.byref(counters), size))
    return {field[0]: getattr(counters, field[0]) for field in counters._fields_}
