"""Puts PyTorch's CPU tensors on the host device."""

import ctypes
import os

import forebay
from forebay.torch._build import load_shim


def install_cpu() -> None:
    install = load_shim("cpu", ["cpu.cpp"], cuda=False).forebay_torch_install_cpu
    install.restype = ctypes.c_char_p
    if failure := install():
        raise RuntimeError(f"Forebay cannot become PyTorch's CPU allocator: {failure.decode()}")
    # A worker that kept its parent's cache would make the kernel copy each page that the parent
    # reuses, and hold the old one.
    os.register_at_fork(after_in_child=lambda: forebay.trim("host"))
