"""Times a warm allocation and its free through the adapters, beside CuPy's and RMM's own pools.

The two allocators take turns at short rounds in one process. Times are medians of the thread's CPU
time, or of wall time beside a busy thread, and the speed is the median of the rounds' ratios.
RMM's rows need a C++ compiler and CUDA's headers.

On a GPU the command is `python -m bench.adapters`. With no GPU, run it over a driver whose calls
return at once, after scripts/test-python.sh:

    cmake -B build -DFOREBAY_BUILD_BENCH=ON && cmake --build build --target bench_null_driver
    export PYTHONPATH=python FOREBAY_LIBRARY=build/lib/libforebay.so.0
    export LD_LIBRARY_PATH=build/bench/interposer/null
    .cache/tools/venv/bin/python -m tests.python.cupy_runtime bench.adapters

To measure under the interposer, put `build/bin/forebay run --` before the interpreter.
"""

import argparse
import contextlib
import ctypes
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_double, c_size_t, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from tests.python import native_code

MIXED = [512 << (index * 7 % 15) for index in range(200)]
CASES = {  # the sizes of the blocks that are live together
    "One of 4 KiB": [4 << 10],
    "One of 4 MiB": [4 << 20],
    "200 of 512 B to 8 MiB": MIXED,
}
CALLS = 2_000
CALLS_BESIDE_A_THREAD = 50_000  # enough for many turns at the GIL

Round = Callable[[bool], float]  # nanoseconds, with the library's own pool or with Forebay


def print_row(subject: str, case: str, time_round: Round, rounds: int) -> None:
    pairs = [(time_round(True), time_round(False)) for _ in range(rounds + 1)][1:]
    own, ours = map(statistics.median, zip(*pairs, strict=True))
    low, middle, high = statistics.quantiles(first / second for first, second in pairs)
    cells = f"{own:,.0f} | {ours:,.0f} | {middle:.2f} x | {low:.2f} to {high:.2f}"
    print(f"| {subject} | {case} | {cells} |", flush=True)


def choose_for_cupy(with_own_pool: bool) -> None:
    import cupy

    import forebay.cupy

    pool = cupy.get_default_memory_pool()
    cupy.cuda.set_allocator(pool.malloc if with_own_pool else forebay.cupy.allocate)


def time_alloc(size: int, with_own_pool: bool) -> float:
    import cupy

    choose_for_cupy(with_own_pool)
    alloc = cupy.cuda.alloc
    live = [alloc(size)]
    started = time.thread_time_ns()
    for _ in range(CALLS):
        live[0] = alloc(size)
    return (time.thread_time_ns() - started) / CALLS


def time_empty(
    sizes: list[int], calls: int, clock: Callable[[], int], with_own_pool: bool
) -> float:
    import cupy

    choose_for_cupy(with_own_pool)
    empty, byte, count = cupy.empty, cupy.dtype("uint8"), len(sizes)
    shapes = [(size,) for size in sizes]
    # Each new array replaces an old one of another size.
    plan = [(call % count, shapes[(call + call // count) % count]) for call in range(calls)]
    live = [empty(shape, byte) for shape in shapes]
    started = clock()
    for slot, shape in plan:
        live[slot] = empty(shape, byte)
    return (clock() - started) / calls


@contextlib.contextmanager
def busy_thread() -> Iterator[None]:
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def compare_cupy(rounds: int) -> None:
    import cupy

    for name, stream in ("", cupy.cuda.Stream.null), (", on a stream", cupy.cuda.Stream()):
        with stream:
            alone = partial(time_alloc, 4 << 10)
            print_row(f"`cupy.cuda.alloc`{name}", "One of 4 KiB", alone, rounds)
            for case, sizes in CASES.items():
                alone = partial(time_empty, sizes, CALLS, time.thread_time_ns)
                print_row(f"`cupy.empty`{name}", case, alone, rounds)
            beside = partial(time_empty, MIXED, CALLS_BESIDE_A_THREAD, time.perf_counter_ns)
            with busy_thread():
                case = "The 200, beside a busy Python thread"
                print_row(f"`cupy.empty`{name}", case, beside, max(2, rounds // 10))


def load_rmm_pairs() -> Any:
    source = Path(__file__).with_name("rmm_pairs.cpp").read_text("utf-8")
    ctypes.CDLL("libcuda.so.1", mode=ctypes.RTLD_GLOBAL)
    function = native_code.load(source, "-O2", *native_code.rmm_arguments()).TimePairs
    function.argtypes = c_bool, c_void_p, c_void_p, c_size_t, c_size_t
    function.restype = c_double
    return function


def compare_rmm(rounds: int) -> None:
    time_pairs = load_rmm_pairs()
    import cupy

    import forebay.rmm

    def time_rmm(sizes: list[int], stream: int, with_own_pool: bool) -> float:
        array = (c_size_t * len(sizes))(*sizes)
        return float(time_pairs(with_own_pool, stream, array, len(sizes), CALLS))

    forebay.rmm.install()
    for name, stream in ("", cupy.cuda.Stream.null), (", on a stream", cupy.cuda.Stream()):
        for case, sizes in CASES.items():
            print_row(f"RMM from C++{name}", case, partial(time_rmm, sizes, stream.ptr), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    if rounds < 2:
        parser.error("quartiles need at least 2 rounds")

    print("| Call | Live blocks | Its own pool, ns | Forebay, ns | Speed | Quartiles |")
    print("|---|---|--:|--:|--:|--:|")
    compare_cupy(rounds)
    if native_code.cuda_headers() is None:
        parser.exit(1, "RMM's rows need CUDA's headers: set CUDA_HOME\n")
    compare_rmm(rounds)


if __name__ == "__main__":
    main()
