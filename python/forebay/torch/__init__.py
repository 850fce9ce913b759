"""Forebay as PyTorch's allocator. Importing this module imports no PyTorch; install() does."""

import threading
from typing import Literal

from forebay.torch._errors import ShimError

__all__ = ["ShimError", "install"]

_lock = threading.RLock()
_installed: set[str] = set()


def install(device: Literal["cuda", "cpu"] = "cuda") -> None:
    """Gives PyTorch's memory on `device` to Forebay, for the rest of the process.

    For "cuda", which in a ROCm build means AMD's GPUs, call it before anything uses a GPU. For
    "cpu", any time will do: earlier tensors stay where they are. A second call for the same device
    does nothing.

    The first call with each PyTorch compiles a shim, and raises ShimError if it cannot.
    """
    if device not in ("cuda", "cpu"):
        raise ValueError(f'device must be "cuda" (for all GPUs) or "cpu", not {device!r}')

    # Outside the lock: under `python -m forebay`, importing PyTorch calls this function too.
    import torch  # noqa: F401

    with _lock:
        if device in _installed:
            return
        if device == "cuda":
            from forebay.torch._cuda import install_cuda
            from forebay.torch._serving import adapt_when_imported

            install_cuda()
            adapt_when_imported()
        else:
            from forebay.torch._cpu import install_cpu

            install_cpu()
        if not _installed:
            from forebay.torch._optimizers import mark_steps

            mark_steps()
        _installed.add(device)
