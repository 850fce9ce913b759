"""Measures Forebay and PyTorch on the generated traces of traces/patterns.py."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from bench.runner import memory
from bench.runner.allocators import UNLIMITED_BYTES, Allocator
from bench.runner.programs import Build, Command, Plan, Trace
from bench.runner.result import Figures, Grid
from bench.runner.schedule import Cell, interleave, summarise

GENERATOR = Path(__file__).resolve().parents[2] / "traces" / "patterns.py"
COMPARED = ("forebay", "torch", "torch-expandable")

# Arguments of the generator. Each line is also its row's name.
PATTERNS = (
    "holes",
    "reload",
    "serve",
    "serve streams=8 lo=1 hi=8",
    "serve streams=8",
    "huge",
    "kv",
    "spike",
)

# Devices by name, over peak live bytes. None is unlimited.
Devices = Mapping[str, float | None]
TIMED_DEVICES: Devices = {f"{factor} x": factor for factor in (1.1, 1.5, 2, 4, 10)}
SCALED_DEVICES: Devices = {"1.5 x": 1.5, "unlimited": None}
SCALED_PATTERNS = ("serve", "serve streams=8")
LIVE_BLOCKS = (1_000, 10_000)
DEAD_STREAMS = (400, 4_000)


def on_device(pattern: str, device: str) -> str:
    return f"{pattern} on {device}"


def with_live(pattern: str, blocks: int) -> str:
    """Each block is replaced as often, or the larger pool would be timed while it still grows."""
    return f"{pattern} live={blocks} rows={100 * blocks}"


def after_streams(streams: int) -> str:
    return f"{streams} streams"


def generate(build: Build, pattern: str) -> Trace:
    path = build.folder / "patterns" / f"{pattern.replace(' ', '_')}.csv"
    path.parent.mkdir(exist_ok=True)
    path.write_text(Command([sys.executable, str(GENERATOR), *pattern.split()]).output())
    return build.describe(pattern, path)


def _compared(plan: Plan) -> list[Allocator]:
    return [allocator for allocator in plan.allocators if allocator.name in COMPARED]


def _time_replays(plan: Plan, pattern: str, devices: Devices) -> dict[Cell, list[Figures]]:
    trace = generate(plan.build, pattern)
    commands = {
        (allocator.name, on_device(pattern, device)): plan.build.command(
            allocator,
            "time-cold",
            trace=trace.path,
            capacity=memory.capacity_for(trace, factor) if factor else UNLIMITED_BYTES,
        )
        for device, factor in devices.items()
        for allocator in _compared(plan)
    }
    return interleave(plan, commands)


def measure_memory(plan: Plan) -> Grid:
    traces = [generate(plan.build, pattern) for pattern in PATTERNS]
    return memory.measure_defaults(replace(plan, allocators=_compared(plan), traces=traces))


def time_replays(plan: Plan) -> Grid:
    rounds: dict[Cell, list[Figures]] = {}
    for pattern in PATTERNS:
        rounds |= _time_replays(plan, pattern, TIMED_DEVICES)
    return summarise(rounds, min)


def time_scaling(plan: Plan) -> Grid:
    """A request should cost about the same however many blocks are live, or streams have ended.

    A pattern is timed over the last third of its replay, frees included.
    """
    rounds: dict[Cell, list[Figures]] = {}
    for pattern in SCALED_PATTERNS:
        for blocks in LIVE_BLOCKS:
            rounds |= _time_replays(plan, with_live(pattern, blocks), SCALED_DEVICES)
    commands = {
        (a.name, after_streams(streams)): plan.build.command(a, "time-streams", count=streams)
        for a in plan.allocators
        if a.name == "forebay-bare"
        for streams in DEAD_STREAMS
    }
    return summarise(rounds | interleave(plan, commands), min)
