"""Recordings of Python programs. tests/record has the rest."""

import re
import subprocess

import pytest

import forebay

PROGRAM = """
    import ctypes, sys, threading
    import numpy, forebay, forebay.numpy

    def make_array():
        forebay.numpy.install()
        return numpy.empty(3_000_000, "u1")

    def call_the_driver():  # ctypes lets go of the GIL
        driver, context, block = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        assert driver.cuCtxSetCurrent(context) == 0
        assert driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(3_000_000)) == 0

    kept = []
    thread = threading.Thread(target=lambda: kept.append(globals()[sys.argv[1]]()))
    thread.start()
    thread.join()
    assert kept
    forebay.dump_flight()
"""


@pytest.mark.parametrize(("function", "line"), [("make_array", 7), ("call_the_driver", 13)])
def test_stacks_are_pythons(function, line, run_python, forebay_run, cuda_env, tmp_path):
    pytest.importorskip("numpy")
    options = ["--record", "run", "--flight", "run", "--record_stacks", "on", "--"]
    run_python(PROGRAM, function, env=cuda_env, under=[*forebay_run, *options])
    paths = sorted(tmp_path.glob("run.*"))
    assert [path.suffix for path in paths] == [".flight", ".trace"]
    for path in paths:
        text = subprocess.check_output([forebay_run[0], "convert", path], text=True)
        assert f"program.py:{line} {function}\n" in text
        assert "threading.py" in text
        assert re.search(r"^alloc,\d+,30000\d\d,", text, re.MULTILINE)  # NumPy's has a header


def test_a_dump_needs_the_option():
    with pytest.raises(forebay.InvalidArgumentError, match="flight="):
        forebay.dump_flight("unwritten")
