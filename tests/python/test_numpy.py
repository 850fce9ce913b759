"""NumPy's arrays in the default pool of `host`."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import forebay
import forebay.numpy
from tests.python.support import MIB, ROOT, live_blocks


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_an_array_keeps_its_handler_and_any_thread_may_free_it():
    before, outside = live_blocks("host"), np.ones(100)
    with forebay.numpy.installed():
        arrays = [np.empty(100)]
        del outside
    assert (get_handler_name(arrays[0]), get_handler_name()) == ("forebay", "default_allocator")
    assert arrays[0].ctypes.data % 64 == 0
    assert live_blocks("host") == before + 1
    thread = threading.Thread(target=arrays.clear)
    thread.start()
    thread.join()
    assert live_blocks("host") == before


def test_results_are_the_same_bits():
    def compute():
        matrix = np.random.default_rng(1).standard_normal((200, 200))
        words = np.fromiter((str(number) for number in range(999)), dtype=object)
        grown = np.fromiter((number * 3 for number in range(99999)), dtype=np.int64)
        return [np.sort(matrix).tobytes(), np.cumsum(matrix).tobytes(), *words, grown.tobytes()]

    before = forebay.Pool.default("host").stats()["allocations"]
    with forebay.numpy.installed():
        ours = compute()
    assert forebay.stats("host")["allocations"] > before + 10
    assert ours == compute()


@pytest.mark.parametrize("backing", ["chunks", "pages"])
@pytest.mark.parametrize("nbytes", [1, 5000, 40 * MIB + 123])
def test_zeros_are_zero_in_used_memory_and_spare_their_neighbours(backing, nbytes):
    pool = forebay.Pool("dirty", "host", backing=backing, initial_gpu_memory_in_mb=64)
    with pool, pool.use(), forebay.numpy.installed():
        arrays = [np.full(nbytes, 255, np.uint8) for _ in range(3)]
        address = arrays.pop(1).ctypes.data
        arrays.append(np.zeros(nbytes, np.uint8))
        assert nbytes < MIB or arrays[2].ctypes.data == address
        assert [(int(each.min()), int(each.max())) for each in arrays] == [(255, 255)] * 2 + [
            (0, 0)
        ]
        arrays.clear()


def test_large_zeros_cost_nothing_until_touched():
    with forebay.Pool("lazy", "host") as pool, pool.use(), forebay.numpy.installed():
        before = resident_bytes()
        zeros = np.zeros(512 * MIB, np.uint8)
        assert resident_bytes() - before < 32 * MIB
        del zeros


def test_resizing_keeps_the_contents():
    with forebay.numpy.installed():
        array = np.arange(1000)
    array.resize(500_000, refcheck=False)
    assert (array[:1000] == np.arange(1000)).all()
    assert not array[1000:].any()
    array.resize(10, refcheck=False)
    assert array.tolist() == list(range(10))


def test_running_out_is_a_memory_error_and_loses_nothing():
    with forebay.Pool("small", "host", limit=8 * MIB) as pool, pool.use():
        with forebay.numpy.installed():
            array = np.arange(100)
            for attempt in np.empty, np.zeros, lambda size: array.resize(size, refcheck=False):
                with pytest.raises(MemoryError):
                    attempt(8 * MIB)
        assert array.tolist() == list(range(100))
        array = np.arange(0)


def test_a_forked_child_has_its_own_copy(run_python):
    program = """
        import os, numpy, forebay.numpy
        forebay.numpy.install()
        array = numpy.ones(40 << 20, numpy.uint8)
        if os.fork() == 0:
            seen = array.all()
            del array
            os._exit(0 if seen and not numpy.zeros(40 << 20, numpy.uint8).any() else 1)
        assert os.wait()[1] == 0 and array.all()
    """
    run_python(program)


def test_the_example(run_python):
    assert run_python(ROOT / "examples/python/with_numpy.py").stdout == "2 arrays, 16 MB\n"
