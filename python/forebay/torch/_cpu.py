"""Puts PyTorch's CPU tensors on the host device."""

import ctypes

from forebay.torch._build import load_shim


def install_cpu() -> None:
    install = load_shim("cpu", ["cpu.cpp"], cuda=False).forebay_torch_install_cpu
    install.restype = ctypes.c_char_p
    if failure := install():
        raise RuntimeError(f"Forebay cannot become PyTorch's CPU allocator: {failure.decode()}")
