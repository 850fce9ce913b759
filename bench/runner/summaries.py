"""The short tables of docs/benchmarks.md, which --publish writes. A run prints the long ones."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from bench.runner.allocators import ALLOCATORS
from bench.runner.markdown import Column, figure, mean, table, total, worst
from bench.runner.memory_tables import compared_traces, tight_column
from bench.runner.result import Grid, Result
from bench.runner.speed import HOT_LOOP
from bench.runner.speed_tables import join_speeds, thread_scaling
from bench.runner.trace_sets import TRACE_SETS, trace_name

MEMORY_ROWS = (
    "forebay",
    "torch",
    "torch-expandable",
    "cub",
    "cub-pow2",
    "rmm",
    "rmm-fixed",
    "paddle",
    "bfc",
    "bfc-fixed",
)
WAITS_ROWS = ("forebay", "torch-expandable")
SPEED_ROWS = (
    "forebay",
    "forebay-bare",
    "torch",
    "torch-expandable",
    "cub",
    "rmm",
    "paddle",
    "bfc",
    "jemalloc",
    "glibc",
)


class PublishError(Exception):
    pass


def _rows(grid: Grid, names: Sequence[str]) -> Grid:
    return {f"`{name}`": grid[name] for name in names}


def _memory(result: Result) -> str:
    traces = list(result.traces)
    columns = {
        "Smallest device": mean(traces, "smallest_ratio", ".3f"),
        "On its worst trace": worst(traces, "smallest_ratio", ".3f"),
        "Reserved": mean(traces, "reserved_ratio", ".3f"),
        "Traces that run with 1% to spare": total(traces, "tight_completed"),
    }
    return f"{table('', _rows(result.tables['memory'], MEMORY_ROWS), columns)}\n\n{result.setting}"


def _waits(result: Result) -> str:
    traces = compared_traces(result)
    columns: dict[str, Column] = {
        "Host waits": tight_column(traces, "host_waits"),
        "Stream waits": tight_column(traces, "stream_waits"),
        "Mapping, ms": tight_column(traces, "mapping_ms"),
        "Of that, in the steady state": tight_column(traces, "steady_mapping_ms"),
    }
    note = f"These are sums over the {len(traces)} traces that both complete."
    return f"{table('', _rows(result.tables['memory'], WAITS_ROWS), columns)}\n\n{note}"


def _losses(grid: Grid, traces: Sequence[str]) -> str:
    """Names each trace on which a peer is faster, since the mean would hide it."""
    peers = [name for name in grid if ALLOCATORS[name].is_peer]
    sentences = []
    for trace in traces:
        theirs, peer = min((grid[name][trace]["ns_per_pair"], name) for name in peers)
        if theirs < (ours := grid["forebay"][trace]["ns_per_pair"]):
            sentences.append(
                f"On `{trace}`, `{peer}` is faster than `forebay`: "
                f"{theirs:,.0f} ns against {ours:,.0f}."
            )
    return "\n".join(sentences) or "No peer is faster than `forebay` on any of the traces."


def _speed(result: Result) -> str:
    traces, grid = list(result.traces), join_speeds(result)
    if missing := [name for name in SPEED_ROWS if not result.tables["threads"][name][HOT_LOOP]]:
        raise PublishError(f"the machine was too busy to time two threads of {', '.join(missing)}")
    columns = {
        "Traces, ns": mean(traces, "ns_per_pair", ",.0f"),
        "Speed against `torch`": mean(traces, "against_torch", ".1f"),
        "4 KiB, ns": figure(HOT_LOOP, "4KiB_ns", ",.0f"),
        "4 MiB, ns": figure(HOT_LOOP, "4MiB_ns", ",.0f"),
        "Two threads": thread_scaling,
    }
    notes = f"{_losses(grid, traces)}\n{result.setting}"
    return f"{table('', _rows(grid, SPEED_ROWS), columns)}\n\n{notes}"


class Summary(NamedTuple):
    trace_set: str
    tables: Sequence[str]
    allocators: Sequence[str]
    write: Callable[[Result], str]

    def flags(self) -> str:
        return f"--traces {self.trace_set} --tables {','.join(self.tables)}"


# By the name of the page's block. Memory is from the traces on which nothing was tuned.
SUMMARIES = {
    "memory": Summary("fresh", ["memory"], MEMORY_ROWS, _memory),
    "waits": Summary("fresh", ["memory"], WAITS_ROWS, _waits),
    "speed": Summary("main", ["traces", "loops", "threads"], SPEED_ROWS, _speed),
}


def summaries_for(traces: Collection[str], tables: Collection[str]) -> dict[str, Summary]:
    """The summaries that a run of these tables on these traces can fill. There must be one."""
    found = {
        name: summary
        for name, summary in SUMMARIES.items()
        if set(traces) == set(map(trace_name, TRACE_SETS[summary.trace_set]))
        and set(tables) >= set(summary.tables)
    }
    if not found:
        choices = dict.fromkeys(summary.flags() for summary in SUMMARIES.values())
        raise PublishError(f"the page's tables come from {' or from '.join(choices)}")
    return found


def blocks_to_publish(result: Result) -> dict[str, str]:
    """Refuses a result that would leave the page with less than it has."""
    if result.failures:
        raise PublishError("some measurements failed")
    summaries = summaries_for(result.traces, result.tables)
    for summary in summaries.values():
        for name in summary.tables:
            if missing := [a for a in summary.allocators if a not in result.tables[name]]:
                raise PublishError(f"the table {name} lacks {', '.join(missing)}")
    return {name: summary.write(result) for name, summary in summaries.items()}
