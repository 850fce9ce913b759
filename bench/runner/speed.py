"""Measures time, instructions and calls."""

import re
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.runner.allocators import GIB, Allocator
from bench.runner.programs import Build, Command, Plan, Trace
from bench.runner.result import Figures, Grid
from bench.runner.schedule import Cell, in_parallel, interleave, summarise

HOT_LOOP = "hot loop"
POPULATIONS = {"few": 10_000, "many": 1_000_000}


def _command(
    build: Build, allocator: Allocator, measurement: str, trace: Trace | None, **flags: object
) -> Command:
    if trace:
        flags["trace"] = trace.path
    # No workload without a trace holds as much as 4 GiB.
    capacity = allocator.ample_capacity(trace.peak_live_bytes if trace else 4 * GIB)
    return build.command(allocator, measurement, capacity=capacity, **flags)


def _time_all(
    plan: Plan, measurement: str, trace: Trace | None = None
) -> dict[Cell, list[Figures]]:
    column = trace.name if trace else HOT_LOOP
    return interleave(
        plan,
        {(a.name, column): _command(plan.build, a, measurement, trace) for a in plan.allocators},
    )


def time_traces(plan: Plan) -> Grid:
    rounds: dict[Cell, list[Figures]] = {}
    for trace in plan.traces:
        rounds |= _time_all(plan, "time-trace", trace)
    return summarise(rounds, min)


def time_hot_loops(plan: Plan) -> Grid:
    return summarise(_time_all(plan, "time-hot-loops"), min)


def time_threads(plan: Plan) -> Grid:
    return summarise(_time_all(plan, "time-threads"), statistics.median)


def time_populations(plan: Plan) -> Grid:
    commands = {
        (a.name, size): _command(plan.build, a, "time-population", None, count=blocks)
        for a in plan.allocators
        for size, blocks in POPULATIONS.items()
    }
    return summarise(interleave(plan, commands), min)


def _instructions_in(command: Command) -> int:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile")
        valgrind = ["valgrind", "--quiet", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        replace(command, words=valgrind + command.words).output()
        return int(re.findall(r"^summary: (\d+)$", profile.read_text(), re.MULTILINE)[0])


def count_instructions(plan: Plan) -> Grid:
    """Two runs that differ only in their number of pairs, so that start-up cancels out."""
    few, many = 10_000, 30_000

    def per_pair(allocator: Allocator) -> Figures:
        short, long = (
            _instructions_in(_command(plan.build, allocator, "pairs", None, count=pairs))
            for pairs in (few, many)
        )
        return {"instructions_per_pair": (long - short) / (many - few)}

    return in_parallel(
        plan,
        {
            (a.name, HOT_LOOP): partial(
                plan.build.cached, a, f"instructions {few} {many}", None, partial(per_pair, a)
            )
            for a in plan.allocators
        },
    )


def count_calls(plan: Plan) -> Grid:
    counter = {"LD_PRELOAD": str(plan.build.folder / "lib" / "libbench_heap_counter.so")}

    def count(allocator: Allocator, trace: Trace | None) -> Figures:
        measurement = "count-trace" if trace else "count-hot-loops"
        command = _command(plan.build, allocator, measurement, trace)
        counted = replace(command, settings={**command.settings, **counter})
        return plan.build.cached(allocator, measurement, trace, counted.figures)

    return in_parallel(
        plan,
        {
            (a.name, trace.name if trace else HOT_LOOP): partial(count, a, trace)
            for a in plan.allocators
            if a.has_device
            for trace in [None, *plan.traces]
        },
    )
