"""CuPy, Numba and RMM in one process."""

import importlib.util

import pytest

from tests.python.support import ROOT


@pytest.fixture(autouse=True)
def _frameworks():
    for name in "cupy_backends", "numba_cuda", "rmm":
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")


def test_each_takes_what_another_freed_and_all_may_be_live_at_exit(
    run_python, cuda_env, pytestconfig
):
    program = """
        import ctypes, sys, pytest
        checkout, driver = sys.argv[1:]
        if driver == "stand-in":
            sys.path.append(checkout)
            from tests.python import cupy_runtime, support
            cupy_runtime.route_to(support.Driver(ctypes.CDLL("libcuda.so.1")))

        import cupy, rmm, forebay.cupy, forebay.numba, forebay.rmm
        from numba import cuda

        for adapter in forebay.cupy, forebay.numba, forebay.rmm:
            adapter.install()
        forebay.configure("cuda:0", limit="64MiB")
        size, resource = 48 << 20, rmm.mr.get_per_device_resource(0)

        array = cupy.empty(size, "u1")
        with pytest.raises(MemoryError):
            cuda.device_array(size, "u1")
        del array
        cuda.device_array(size, "u1")
        resource.deallocate(resource.allocate(size), size)
        live = [cupy.empty(size, "u1"), cupy.cuda.alloc_pinned_memory(8), cuda.device_array(8)]
        with cupy.cuda.Stream():
            live += [live, cupy.empty(8)]
        cupy.cuda.Stream().use()
        current = cupy.empty(8)
        print(forebay.stats("cuda:0")["live_blocks"])
    """
    driver = "real" if pytestconfig.getoption("--gpu") else "stand-in"
    result = run_python(program, ROOT, driver, env=cuda_env)
    assert (result.stdout, result.stderr) == ("4\n", "")


def test_with_no_driver_install_fails_and_says_why(run_python, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    program = """
        import pytest, forebay.cupy, forebay.numba, forebay.rmm
        for adapter in forebay.cupy, forebay.numba, forebay.rmm:
            with pytest.raises(forebay.UnavailableError, match="driver"):
                adapter.install()
    """
    run_python(program, env={"LD_LIBRARY_PATH": str(tmp_path)})
