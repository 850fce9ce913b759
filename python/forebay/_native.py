"""Finds libforebay.so, and declares its C interface to ctypes."""

import ctypes
import os
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# The process must hold one copy of the library, so all that links it takes this path.
LIBRARY_PATH = Path(os.environ.get("FOREBAY_LIBRARY") or _PACKAGE / "lib/libforebay.so.0").resolve()


def include_dir() -> Path:
    """The folder to give a compiler, so that it finds <forebay/forebay.h>."""
    installed = _PACKAGE / "include"
    return installed if installed.is_dir() else _PACKAGE.parents[1] / "include"


class Stats(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in """requested_bytes peak_requested_bytes live_bytes peak_live_bytes
        reserved_bytes peak_reserved_bytes live_blocks allocations failed_allocations memory_calls
        event_records event_queries stream_waits host_waits handles views view_handles views_made
        sleeping_bytes""".split()
    )


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(LIBRARY_PATH))
    loaded.forebay_last_error.restype = ctypes.c_char_p
    return loaded


def check(status: int) -> None:
    if status:
        raise RuntimeError(library().forebay_last_error().decode())
