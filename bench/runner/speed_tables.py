"""The tables of time, instructions and calls."""

from collections.abc import Iterator, Sequence
from functools import partial

from bench.runner.allocators import ALLOCATORS
from bench.runner.markdown import Column, figure, mean, per_trace, table, total
from bench.runner.result import Grid, Result, Row
from bench.runner.speed import HOT_LOOP

SPEED = ("traces", "loops", "threads", "population", "instructions", "calls")


def join_speeds(result: Result) -> Grid:
    """Each allocator's figures from all of the speed tables, with the ratios that follow."""
    grid: Grid = {}
    for name in SPEED:
        for allocator, row in result.tables.get(name, {}).items():
            for workload, figures in row.items():
                grid.setdefault(allocator, {}).setdefault(workload, {}).update(figures)
    for trace in result.traces:
        timed = {a: row[trace] for a, row in grid.items() if "ns_per_pair" in row.get(trace, {})}
        peers = {a: figures["ns_per_pair"] for a, figures in timed.items() if ALLOCATORS[a].is_peer}
        for figures in timed.values():
            if "torch" in peers:
                figures["against_torch"] = peers["torch"] / figures["ns_per_pair"]
            if peers:
                figures["against_fastest"] = min(peers.values()) / figures["ns_per_pair"]
    return {name: grid[name] for name in ALLOCATORS if name in grid}


def thread_scaling(row: Row) -> str:
    rates = row[HOT_LOOP]
    return f"{rates['two_threads_mpairs_per_s'] / rates['one_thread_mpairs_per_s']:.2f}"


def _growth(key: str, row: Row) -> str:
    return f"{row['many'][key] / row['few'][key]:.2f}"


def _calls(workload: str, row: Row) -> str:
    return "{driver_calls:,.0f} / {heap_allocations:,.0f}".format(**row[workload])


def _summary(result: Result, grid: Grid) -> str:
    traces = list(result.traces)
    one_stream = [HOT_LOOP, *(t for t in traces if result.traces[t]["streams"] == 1)]
    groups: dict[str, dict[str, Column]] = {
        "traces": {
            "ns per pair, traces": mean(traces, "ns_per_pair", ",.1f"),
            "x PyTorch's speed": mean(traces, "against_torch", ".2f"),
            "x the fastest peer's": mean(traces, "against_fastest", ".2f"),
        },
        "instructions": {"instructions, 4 KiB": figure(HOT_LOOP, "instructions_per_pair", ",.0f")},
        "threads": {"2 threads / 1": thread_scaling},
        "population": {
            "1M / 10k live, replace": partial(_growth, "replace_ns"),
            "1M / 10k live, on top": partial(_growth, "on_top_ns"),
        },
        "calls": {
            "driver calls, one stream": total(one_stream, "driver_calls"),
            "heap allocations, one stream": total(one_stream, "heap_allocations"),
        },
    }
    columns = {k: v for name in groups if name in result.tables for k, v in groups[name].items()}
    return table("Speed in brief", grid, columns) if columns else ""


def _trace_tables(grid: Grid, traces: Sequence[str]) -> Iterator[str]:
    yield table("ns per pair, warm", grid, per_trace(traces, "ns_per_pair", ",.1f"))
    ours = {name: row for name, row in grid.items() if ALLOCATORS[name].kind == "forebay"}
    if ours and "torch" in grid:
        yield table("Times as fast as PyTorch", ours, per_trace(traces, "against_torch", ".2f"))
    if ours and any(ALLOCATORS[name].is_peer for name in grid):
        title = "Times as fast as the fastest peer on each trace"
        yield table(title, ours, per_trace(traces, "against_fastest", ".2f"))


def _details(result: Result, grid: Grid) -> Iterator[str]:
    traces = list(result.traces)
    if "traces" in result.tables:
        yield from _trace_tables(grid, traces)
    if "loops" in result.tables or "threads" in result.tables:
        columns = {
            "4 KiB, ns": figure(HOT_LOOP, "4KiB_ns", ",.1f"),
            "4 MiB, ns": figure(HOT_LOOP, "4MiB_ns", ",.1f"),
            "1 thread, M pairs/s": figure(HOT_LOOP, "one_thread_mpairs_per_s", ".1f"),
            "2 threads, M pairs/s": figure(HOT_LOOP, "two_threads_mpairs_per_s", ".1f"),
        }
        yield table("Hot loops", grid, columns)
    if "population" in result.tables:
        columns = {
            "replace, 10k": figure("few", "replace_ns", ",.1f"),
            "replace, 1M": figure("many", "replace_ns", ",.1f"),
            "on top, 10k": figure("few", "on_top_ns", ",.1f"),
            "on top, 1M": figure("many", "on_top_ns", ",.1f"),
        }
        yield table("ns per pair among live blocks", grid, columns)
    if "calls" in result.tables:
        yield table(
            "Driver calls / heap allocations in one warm pass",
            {name: row for name, row in grid.items() if ALLOCATORS[name].has_device},
            {workload: partial(_calls, workload) for workload in [HOT_LOOP, *traces]},
        )


def speed_tables(result: Result) -> list[str]:
    grid = join_speeds(result)
    return [text for text in (_summary(result, grid), *_details(result, grid)) if text]
