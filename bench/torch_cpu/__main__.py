"""Compares Forebay with glibc and jemalloc under PyTorch on the CPU.

All the allocators' processes live at once and take their steps in turn, so that whatever else the
machine is doing falls on each alike.
"""

import argparse
import contextlib
import ctypes.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

WORKLOADS = ("resnet-inference", "resnet-training", "elementwise", "growing")

RUN = "forebay", "run", "--host", "--"
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
HUGE_PAGES_AND_NO_DECAY = "thp:always,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1"
# What each adds to the environment.
ALLOCATORS: dict[str, dict[str, str]] = {
    "glibc": {},
    "forebay": {},
    "forebay-run": {},  # the same program as glibc's, under the command
    "glibc-huge": {"THP_MEM_ALLOC_ENABLE": "1"},  # PyTorch's own switch for huge pages
    "jemalloc": JEMALLOC,
    "jemalloc-tuned": JEMALLOC | {"MALLOC_CONF": HUGE_PAGES_AND_NO_DECAY},
}


class Sample(NamedTuple):
    wall: float
    user: float
    system: float
    peak_resident_kib: int
    result: float

    @property
    def cpu(self) -> float:
        return self.user + self.system


class Worker(subprocess.Popen[str]):
    def __init__(self, allocator: str, workload: str, threads: int) -> None:
        self.allocator = allocator
        worker = sys.executable, "-m", "bench.torch_cpu.worker", workload, str(threads), allocator
        super().__init__(
            [*RUN, *worker] if allocator == "forebay-run" else worker,
            env=os.environ | ALLOCATORS[allocator],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def step(self) -> Sample:
        assert self.stdin and self.stdout
        print(file=self.stdin, flush=True)
        if answer := self.stdout.readline():
            return Sample(**json.loads(answer))
        sys.exit(f"the process for {self.allocator} ended with status {self.wait()}")


def measure(
    allocators: Sequence[str], workload: str, *, rounds: int, threads: int
) -> dict[str, list[Sample]]:
    """Each allocator's steps, after one to warm up."""
    samples: dict[str, list[Sample]] = {allocator: [] for allocator in allocators}
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(each, workload, threads)) for each in allocators]
        for turn in range(1 + rounds):
            first = turn % len(workers)
            for worker in workers[first:] + workers[:first]:
                samples[worker.allocator].append(worker.step())
    results = {name: [step.result for step in steps] for name, steps in samples.items()}
    if len(set(map(tuple, results.values()))) != 1:
        sys.exit(f"{workload} gave different results with different allocators: {results}")
    return {name: steps[1:] for name, steps in samples.items()}


def print_table(workload: str, samples: Mapping[str, Sequence[Sample]]) -> None:
    base = samples["glibc"]
    print(f"\n| `{workload}` | Wall ms | CPU ms | Of that, system | Speed (range) ", end="")
    print("| Peak resident MiB | Over glibc's |\n|---|" + "--:|" * 6)
    for name, steps in samples.items():
        speeds = [theirs.cpu / ours.cpu for theirs, ours in zip(base, steps, strict=True)]
        cells = [
            name,
            f"{1000 * median(step.wall for step in steps):,.0f}",
            f"{1000 * median(step.cpu for step in steps):,.0f}",
            f"{1000 * median(step.system for step in steps):,.0f}",
            f"{median(speeds):.2f} x ({min(speeds):.2f}-{max(speeds):.2f})",
            f"{steps[-1].peak_resident_kib / 1024:,.0f}",
            f"{steps[-1].peak_resident_kib / base[-1].peak_resident_kib:.2f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.torch_cpu", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=ALLOCATORS)
    parser.add_argument("--rounds", type=positive, default=5, help="timed steps of each allocator")
    parser.add_argument("--threads", type=positive, default=1)
    arguments = parser.parse_args()

    allocators = list(dict.fromkeys(["glibc", *arguments.allocators]))
    # The loader would only warn, and glibc's figures would stand in jemalloc's rows.
    if "jemalloc" in " ".join(allocators) and not ctypes.util.find_library("jemalloc"):
        parser.error("install jemalloc (Debian: libjemalloc2), or choose other --allocators")
    if "forebay-run" in allocators and not shutil.which(RUN[0]):
        parser.error("put the forebay command in PATH, or choose other --allocators")
    for workload in arguments.workloads:
        samples = measure(allocators, workload, rounds=arguments.rounds, threads=arguments.threads)
        print_table(workload, samples)


if __name__ == "__main__":
    main()
