"""Times a framework's steps on the CPU under several allocators.

All the allocators' processes live at once and take their steps in turn, so that whatever else the
machine is doing falls on each alike. Their results must be equal. Figures are medians, and speed is
by CPU time, user plus system, against glibc's step of the same round.
"""

import contextlib
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple


class Sample(NamedTuple):
    wall: float
    user: float
    system: float
    peak_resident_kib: int
    result: float

    @property
    def cpu(self) -> float:
        return self.user + self.system


def serve(step: Callable[[], float]) -> None:
    """Runs one step for each line of input, and answers with a line of JSON."""
    for _ in sys.stdin:
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
        result = step()
        ended, after = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
        sample = Sample(
            wall=ended - started,
            user=after.ru_utime - before.ru_utime,
            system=after.ru_stime - before.ru_stime,
            peak_resident_kib=after.ru_maxrss,
            result=result,
        )
        print(json.dumps(sample._asdict()), flush=True)


class Worker(subprocess.Popen[str]):
    def __init__(self, allocator: str, command: Sequence[str]) -> None:
        self.allocator = allocator
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def step(self) -> Sample:
        assert self.stdin and self.stdout
        print(file=self.stdin, flush=True)
        if answer := self.stdout.readline():
            return Sample(**json.loads(answer))
        sys.exit(f"the process for {self.allocator} ended with status {self.wait()}")


def measure(
    workload: str, commands: Mapping[str, Sequence[str]], rounds: int
) -> dict[str, list[Sample]]:
    """Each allocator's steps, after one to warm up. Its command must call serve()."""
    samples: dict[str, list[Sample]] = {allocator: [] for allocator in commands}
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(*each)) for each in commands.items()]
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
