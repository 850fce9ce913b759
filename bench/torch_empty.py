"""Times `torch.empty` and its free on CUDA, from Python, beside PyTorch's own allocator.

Each allocator has a process, and they take turns at short rounds. A round is timed on its thread's
CPU clock. Times are medians, and the speed is the median of the rounds' ratios. The first row is
the cost of Python and PyTorch alone, which bounds the gain.

With no GPU, run it over the stand-in, after scripts/test-torch.sh:

    export PYTHONPATH=python FOREBAY_LIBRARY=build/lib/libforebay.so.0
    python=.cache/torch-newest/bin/python
    $python -m tests.python.torch.stand_in build $python bench/torch_empty.py
"""

import argparse
import multiprocessing
import statistics
import time
from multiprocessing.connection import Connection

CALLS = 2_000
CASES = {  # the sizes of the tensors that are live together
    "One of 0 B, which needs no block": [0],
    "One of 4 KiB": [4 << 10],
    "One of 4 MiB": [4 << 20],
    "200 of 512 B to 8 MiB": [512 << (index * 7 % 15) for index in range(200)],
}


def serve(connection: Connection, with_forebay: bool) -> None:
    import torch

    if with_forebay:
        import forebay.torch

        forebay.torch.install()
    empty, byte, gpu = torch.empty, torch.uint8, torch.device("cuda:0")
    while sizes := connection.recv():
        count = len(sizes)
        # Each new tensor replaces an old one of another size.
        plan = [(call % count, sizes[(call + call // count) % count]) for call in range(CALLS)]
        live = [empty(size, dtype=byte, device=gpu) for size in sizes]
        started = time.thread_time_ns()
        for slot, size in plan:
            live[slot] = empty(size, dtype=byte, device=gpu)
        connection.send((time.thread_time_ns() - started) / CALLS)
        del live


def start(with_forebay: bool) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs, with_forebay), daemon=True).start()
    return ours


def time_round(worker: Connection, sizes: list[int]) -> float:
    worker.send(sizes)
    return float(worker.recv())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=300)
    rounds = parser.parse_args().rounds
    workers = [start(with_forebay) for with_forebay in (False, True)]

    print("| Live tensors | PyTorch, ns | Forebay, ns | Speed | Quartiles |\n|---|--:|--:|--:|--:|")
    for name, sizes in CASES.items():
        pairs = [[time_round(worker, sizes) for worker in workers] for _ in range(rounds + 1)][1:]
        own, ours = map(statistics.median, zip(*pairs, strict=True))
        low, middle, high = statistics.quantiles(first / second for first, second in pairs)
        print(f"| {name} | {own:,.0f} | {ours:,.0f} | {middle:.2f} x | {low:.2f} to {high:.2f} |")


if __name__ == "__main__":
    main()
