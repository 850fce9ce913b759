"""The variables that turn off the caches of JAX, TensorFlow and Paddle.

These frameworks take no allocator from outside. But each can be told to ask the driver for every
block, and the interposer then serves it. They are set as late as can be, just before the framework
reads them: until then the program may make its own choice, which must not be taken for a default.
"""

import os
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

# Lists what the launcher has set, as NAME=VALUE. sitecustomize.py unsets that in a new process.
_DEFAULTED = "FOREBAY_LAUNCHER_DEFAULTED"

_TRUE = ("1", "true", "t", "yes", "y")
_FALSE = ("0", "false", "f", "no", "n")


@dataclass(frozen=True)
class OwnCache:
    """A framework's own cache of GPU memory."""

    defaults: Mapping[str, str]
    # For each variable that decides whether the cache is used, the values that turn it off.
    off_with: Mapping[str, tuple[str, ...]]
    # Variables that cap the cache, and that the defaults would leave without effect.
    caps: tuple[str, ...] = ()
    # Whether the package in this folder is for AMD's GPUs. Those builds refuse the defaults.
    is_for_rocm: Callable[[Path], bool] = field(default=lambda _package: False)

    def turn_off(self, package: Path) -> str | None:
        """Returns what keeps the cache on, if anything does. Then it sets nothing, since half of
        the defaults would only make that cache worse."""
        cause = self._kept_by() or ("this build is for ROCm" if self.is_for_rocm(package) else None)
        if cause is None:
            new = {name: value for name, value in self.defaults.items() if name not in os.environ}
            os.environ.update(new)
            os.environ[_DEFAULTED] = " ".join([*_defaulted(), *map("=".join, new.items())])
        return cause

    def take_back(self) -> bool:
        """Unsets what the launcher has set, and returns whether there was any."""
        ours = [name for name in self.defaults if f"{name}={os.getenv(name)}" in _defaulted()]
        for name in ours:
            del os.environ[name]
        return bool(ours)

    def _kept_by(self) -> str | None:
        for name, values in self.off_with.items():
            if name in os.environ and os.environ[name].lower() not in values:
                return f"{name} is {os.environ[name]!r}"
        is_off_by_choice = any(name in os.environ for name in self.off_with)
        for name in self.caps:
            if os.getenv(name) and not is_off_by_choice:
                return because_of_cap(name)
        return None


def because_of_cap(setting: str) -> str:
    return f"{setting} is set; use FOREBAY_CONF=limit=SIZE in its place"


def _defaulted() -> list[str]:
    return os.getenv(_DEFAULTED, "").split()


def _jax_is_for_rocm(plugin: Path) -> bool:
    return plugin.name.startswith("xla_rocm")


def _paddle_is_for_rocm(package: Path) -> bool:
    # Importing the package would make it read the variables.
    version = package / "version/__init__.py"
    return version.is_file() and bool(runpy.run_path(str(version)).get("hip_version"))


JAX = OwnCache(
    {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    off_with={"XLA_PYTHON_CLIENT_ALLOCATOR": ("cuda_async",)},
    caps=("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"),
    is_for_rocm=_jax_is_for_rocm,
)

TENSORFLOW = OwnCache(
    {"TF_GPU_ALLOCATOR": "cuda_malloc_async"},
    off_with={"TF_GPU_ALLOCATOR": ("cuda_malloc_async", "cuda_malloc")},
)

# Paddle applies its limit and its retries above the driver's calls, and its fraction and chunk
# sizes only under another strategy. So those flags keep their meaning with no help from Forebay.
# Under another strategy each of its chunks is a block of Forebay's, and the fraction is of what
# `limit` leaves free. All this is read from Paddle's source, and was not seen in a GPU build.
PADDLE = OwnCache(
    {"FLAGS_use_cuda_malloc_async_allocator": "1"},
    off_with={
        "FLAGS_use_cuda_malloc_async_allocator": _TRUE,
        "FLAGS_allocator_strategy": ("auto_growth",),
        "FLAGS_use_cuda_managed_memory": _FALSE,
        "FLAGS_use_virtual_memory_auto_growth": _FALSE,
    },
    is_for_rocm=_paddle_is_for_rocm,
)
