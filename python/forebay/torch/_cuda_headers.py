"""Finds CUDA's headers, of the major version that PyTorch was built with.

Structs change their layout between major versions, so no other will do.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from forebay.torch._errors import ShimError

_RUNTIME_HEADER = "cuda_runtime_api.h"
_COMPILER_HEADER = "crt/host_defines.h"  # the runtime's headers include it, but its wheel may not


def find(cuda_version: str, site_packages: Path) -> list[Path]:
    """The folders to search, in order. NVIDIA's wheels beside PyTorch come before a toolkit."""
    major = int(cuda_version.split(".")[0])
    wheels = [
        folder
        for folder in sorted(site_packages.glob("nvidia/*/include"))
        if _runtime_major(folder) in (major, None)
    ]
    toolkits = [folder for folder in _toolkits(major) if _runtime_major(folder) == major]
    triton = site_packages / "triton/backends/nvidia/include"

    if any(_runtime_major(folder) == major for folder in wheels):
        for folder in *wheels, triton, *toolkits:
            if (folder / _COMPILER_HEADER).is_file():
                return list(dict.fromkeys([*wheels, folder]))
    if toolkits:
        return toolkits[:1]
    packages = (
        f"nvidia-cuda-runtime-cu{major} nvidia-cuda-nvcc-cu{major}"
        if major < 13
        else f"'nvidia-cuda-runtime=={major}.*' 'nvidia-cuda-crt=={major}.*'"
    )
    raise ShimError(
        f"Forebay compiles a small shim for your PyTorch once, and found no headers of CUDA {major}"
        f". Run `pip install {packages}`, or set CUDA_HOME to a CUDA {major} toolkit."
    )


def _toolkits(major: int) -> Iterator[Path]:
    nvcc = shutil.which("nvcc")
    roots = [
        os.environ.get("CUDA_HOME"),
        os.environ.get("CUDA_PATH"),
        sys.prefix,  # conda
        nvcc and Path(nvcc).resolve().parents[1],
        f"/usr/local/cuda-{major}",
        "/usr/local/cuda",
    ]
    for root in filter(None, roots):
        yield Path(root, "include")
        yield from sorted(Path(root).glob("targets/*/include"))


def _runtime_major(folder: Path) -> int | None:
    try:
        text = (folder / _RUNTIME_HEADER).read_text(errors="replace")
    except OSError:
        return None
    version = re.search(r"#\s*define\s+CUDART_VERSION\s+(\d+)", text)
    return int(version[1]) // 1000 if version else None
