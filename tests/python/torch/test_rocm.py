"""The shim for ROCm, compiled against hipified headers and run over the stand-in for HIP.

Nothing here links to AMD's libraries. hipify renames PyTorch's classes in 2.10, so a CUDA build of
that release cannot pass for ROCm's, and the shim's few lines for it are only compiled, by
scripts/compile-shim.py.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.torch import as_rocm, stand_in

torch = pytest.importorskip("torch")

from torch.utils.hipify import hipify_python  # noqa: E402

from forebay.torch import _rocm  # noqa: E402

HERE = Path(__file__).parent
TORCH = Path(torch.__file__).parent
HIP = stand_in.ROOT / ".cache/devices/hip-headers-7"

if torch.version.cuda is None or _rocm.renames_c10(hipify_python):
    pytest.skip("only a CUDA build from 2.11 on can pass for ROCm's", allow_module_level=True)
if not HIP.exists():
    pytest.skip("it needs HIP's headers: run scripts/setup-devices.sh", allow_module_level=True)


@pytest.fixture(scope="module")
def rocm_env(pytestconfig, build_dir):
    if pytestconfig.getoption("--gpu"):
        pytest.skip("it is for the stand-in")
    folder = build_dir / f"tests/rocm-torch-{torch.__version__}"
    as_rocm.hipify_headers(TORCH / "include", folder, hipify_python)
    for library in "c10", "torch":
        (folder / f"lib{library}_hip.so").symlink_to(TORCH / f"lib/lib{library}_cuda.so")

    # Optimizing would take three times as long.
    cxx = os.getenv("CXX", "c++")
    flags = shlex.join([f"-isystem{folder}", f"-L{folder}", as_rocm.LINK_AS_CUDA])
    compiler = folder / "compiler"
    compiler.write_text(f'#!/bin/sh\nexec {cxx} {flags} "$@" -O0\n')
    compiler.chmod(0o755)

    hip, runtime = build_dir / "tests/stand-in-hip7/libamdhip64.so.7", folder / "runtime.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    flags += [f"-I{stand_in.ROOT}", f"-I{stand_in.ROOT}/include"]
    source = stand_in.SOURCES / "runtime_over_hip.cpp"
    subprocess.run([compiler, *flags, source, "-o", runtime], check=True)

    env = stand_in.environment(build_dir, watched=False)
    return env | {
        "LD_PRELOAD": os.pathsep.join([str(runtime), str(hip), env["LD_PRELOAD"]]),
        "CXX": shlex.quote(str(compiler)),
        "ROCM_HOME": str(HIP),
    }


@pytest.mark.parametrize("options", ["", "backing=pages"])
def test_features(rocm_env, options):
    command = [sys.executable, "-m", "unittest", "-v", "rocm_cases"]
    env = os.environ | rocm_env | {"FOREBAY_CONF": options}
    subprocess.run(command, cwd=HERE, env=env, check=True, timeout=900)


def test_pytorchs_settings_under_their_names_for_hip(run_python, rocm_env):
    run_python(
        """
        import torch, forebay.torch
        from unittest import mock

        with mock.patch.multiple(torch.version, cuda=None, hip="7.1.25424"):
            forebay.torch.install()
        assert torch.empty(1, device="cuda").data_ptr() and not torch.cuda.memory_reserved()
        torch.empty(5 << 20, dtype=torch.uint8, pin_memory=True)
        assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == 8 << 20  # by its rule
        """,
        env=rocm_env
        | {
            "PYTORCH_HIP_ALLOC_CONF": "pinned_num_register_threads:2",
            "PYTORCH_NO_HIP_MEMORY_CACHING": "1",
        },
    )
