"""Buffers, and their export through DLPack."""

import copy
import threading

import numpy as np
import pytest

import forebay
from forebay import Buffer, Pool
from tests.python.support import KIB, MIB, fill, read, run_example

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13


@pytest.fixture
def pool():
    """Closing it fails if a test leaves a block."""
    with Pool("exported", "host") as pool:
        yield pool


class LegacyProducer:
    """Makes a consumer take the capsule of DLPack 0.x."""

    def __init__(self, buffer):
        self.buffer = buffer

    def __dlpack__(self, stream=None):
        return self.buffer.__dlpack__(stream=stream)


def test_numpy_shares_the_bytes(pool):
    with Buffer(pool, 1000, alignment=4096) as buffer:
        array = np.from_dlpack(buffer)
        assert (array.ctypes.data, array.shape, array.dtype.name) == (
            buffer.address,
            (1000,),
            "uint8",
        )
        assert buffer.address % 4096 == 0
        array[:] = 5
        assert read(pool.device, buffer.address, 1000) == b"\5" * 1000


@pytest.mark.parametrize("wrap", [lambda buffer: buffer, LegacyProducer])
def test_the_block_lasts_until_its_last_array_dies_on_any_thread(pool, wrap):
    with Buffer(pool, KIB) as buffer:
        arrays = [np.from_dlpack(wrap(buffer)), np.from_dlpack(wrap(buffer))]
    arrays.pop()
    assert pool.stats()["live_blocks"] == 1
    thread = threading.Thread(target=arrays.pop)
    thread.start()
    thread.join()
    assert pool.stats()["live_blocks"] == 0


@pytest.mark.parametrize(
    ("max_version", "name"), [(None, '"dltensor"'), ((1, 3), '"dltensor_versioned"')]
)
def test_a_capsule_that_nobody_takes_frees_its_share(pool, max_version, name):
    capsule = Buffer(pool, KIB).__dlpack__(max_version=max_version)
    assert name in repr(capsule)
    assert pool.stats()["live_blocks"] == 1
    del capsule
    assert pool.stats()["live_blocks"] == 0


def test_an_empty_buffer_is_an_empty_array(pool):
    assert np.from_dlpack(Buffer(pool, 0)).shape == (0,)


def test_what_cannot_be_exported_is_refused(pool):
    with Buffer(pool, KIB) as buffer:
        for request in {"copy": True}, {"dl_device": (CUDA, 0)}, {"stream": 1}:
            with pytest.raises(BufferError):
                buffer.__dlpack__(**request)
        with pytest.raises(TypeError, match="copied"):
            copy.copy(buffer)
    with pytest.raises(forebay.InvalidArgumentError, match="closed"):
        np.from_dlpack(buffer)
    with pytest.raises(BufferError, match="sim"):
        np.from_dlpack(Buffer(Pool.default("sim"), KIB))
    with pytest.raises(TypeError, match="__cuda_stream__"):
        Buffer(pool, KIB, "default")  # type: ignore[arg-type]


@pytest.mark.parametrize(
    ("kind", "device_type"), [("device", CUDA), ("pinned", CUDA_HOST), ("managed", CUDA_MANAGED)]
)
def test_each_kind_of_memory_has_its_device_type(gpu, kind, device_type):
    assert Buffer(Pool.default("cuda:0", kind=kind), KIB).__dlpack_device__() == (device_type, 0)


def test_the_cpu_sees_queued_work_on_pinned_memory(gpu):
    stream = gpu.create_stream()
    buffer = Buffer(Pool.default("cuda:0", kind="pinned"), MIB, stream)
    fill(buffer.pool.device, buffer.address, 9, MIB, stream)
    assert (np.from_dlpack(buffer) == 9).all()


def test_a_consumer_on_another_stream_is_ordered_behind_the_producer(gpu, stalled):
    ours, theirs = gpu.create_stream(), gpu.create_stream()
    buffer = Buffer(Pool.default("cuda:0"), MIB, ours)
    with stalled(ours):
        buffer.__dlpack__(stream=-1)
        assert gpu.becomes_idle(theirs)
        buffer.__dlpack__(stream=theirs)
        assert not gpu.becomes_idle(theirs)


@pytest.mark.parametrize("told_by", ["dlpack", "record_stream"])
def test_the_block_is_reused_only_behind_its_consumer(gpu, stalled, one_block, told_by):
    ours, theirs = gpu.create_stream(), gpu.create_stream()
    buffer = Buffer(one_block, 4 * MIB, ours)
    if told_by == "dlpack":
        buffer.__dlpack__(stream=theirs)
    else:
        buffer.record_stream(theirs)
    with stalled(theirs):
        buffer.close()
        with Buffer(one_block, 4 * MIB, ours):
            assert not gpu.becomes_idle(ours)


def test_arrays_may_outlive_the_interpreter(run_python):
    program = """
        import numpy, forebay
        buffer = forebay.Buffer(forebay.Pool.default("host"), 100)
        cycle = [numpy.from_dlpack(buffer), buffer.__dlpack__(), buffer]
        cycle.append(cycle)
    """
    assert run_python(program).stderr == ""


def test_the_example(capsys):
    run_example("dlpack_buffer.py")
    assert capsys.readouterr().out.splitlines() == ["1024.0 1", "0"]
