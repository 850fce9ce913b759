"""The tables of memory, and of what saving it costs."""

from collections.abc import Sequence
from functools import partial

from bench.runner.markdown import Column, mean, per_trace, table, total, values, worst
from bench.runner.result import Grid, Result, Row

MEMORY = ("memory", "options", "conditions")


def compared_traces(result: Result) -> list[str]:
    """The traces over which costs on the tight device are summed.

    They are those that expandable segments complete there, since no other peer comes close.
    """
    rival = result.tables.get("memory", {}).get("torch-expandable", {})
    return [t for t in rival if rival[t]["tight_completed"]] or list(result.traces)


def tight_total(row: Row, traces: Sequence[str], cost: str) -> float | None:
    """None if any of the traces ran out of memory, which would cut its costs short."""
    if not all(values(row, traces, "tight_completed")):
        return None
    return sum(values(row, traces, f"tight_{cost}"))


def tight_column(traces: Sequence[str], cost: str) -> Column:
    return lambda row: "-" if (n := tight_total(row, traces, cost)) is None else f"{n:,.0f}"


def _tight_cell(trace: str, row: Row) -> str:
    if not row[trace]["tight_completed"]:
        return "out of memory"
    waits = "{tight_host_waits:,.0f} + {tight_stream_waits:,.0f}"
    return (waits + "; {tight_mapping_ms:,.0f} ({tight_steady_mapping_ms:,.0f})").format(
        **row[trace]
    )


def _summary(result: Result, grid: Grid) -> str:
    traces = list(result.traces)
    compared = compared_traces(result)
    omitted = ", ".join(trace for trace in traces if trace not in compared)
    columns = {
        "smallest device": mean(traces, "smallest_ratio", ".4f"),
        "its worst trace": worst(traces, "smallest_ratio", ".4f"),
        "unlimited: reserved": mean(traces, "reserved_ratio", ".4f"),
        "unlimited: host waits": total(traces, "unlimited_host_waits"),
        "unlimited: stream waits": total(traces, "unlimited_stream_waits"),
        f"1.01: runs, of {len(traces)}": total(traces, "tight_completed"),
        "1.01: host waits": tight_column(compared, "host_waits"),
        "1.01: stream waits": tight_column(compared, "stream_waits"),
        "1.01: mapping ms": tight_column(compared, "mapping_ms"),
        "1.01: steady mapping ms": tight_column(compared, "steady_mapping_ms"),
    }
    note = f"; the costs at 1.01 leave out {omitted}" if omitted else ""
    return table(f"Memory in brief: sizes are over peak live bytes{note}", grid, columns)


def checks(grid: Grid) -> str:
    cells = [cell for row in grid.values() for cell in row.values() if "violations" in cell]
    if not cells:
        return ""
    violations, failures, tried = (
        sum(cell[key] for cell in cells)
        for key in ("violations", "larger_failures", "larger_tried")
    )
    return (
        f"The checker found {violations:,.0f} violations in Forebay's {2 * len(cells)} replays. "
        f"Of {tried:,.0f} devices larger than the smallest, Forebay failed on {failures:,.0f}."
    )


def memory_tables(result: Result) -> list[str]:
    grid = {name: row for kind in MEMORY for name, row in result.tables.get(kind, {}).items()}
    if not grid:
        return []
    traces = list(result.traces)
    growing = {name: row for name, row in grid.items() if not name.endswith("-fixed")}
    running = {n: row for n, row in grid.items() if any(c["tight_completed"] for c in row.values())}
    texts = [
        _summary(result, grid),
        checks(grid),
        table("Smallest device / peak live", grid, per_trace(traces, "smallest_ratio", ".3f")),
        table(
            "Reserved / peak live, on an unlimited device",
            growing,
            per_trace(traces, "reserved_ratio", ".3f"),
        ),
        table(
            "On a device of 1.01 x peak live: host + stream waits; mapping ms (steady)",
            running,
            {trace: partial(_tight_cell, trace) for trace in traces},
        ),
    ]
    return [text for text in texts if text]
