"""Markdown tables, and the marked blocks of a page that hold them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from bench.runner.result import Row

Column = Callable[[Row], str]


def table(title: str, rows: Mapping[str, Row], columns: Mapping[str, Column]) -> str:
    """A column that needs a figure which a row lacks shows a dash there."""

    def cell(column: Column, row: Row) -> str:
        try:
            return column(row)
        except KeyError:
            return "-"

    if not rows:
        return ""
    lines = [["", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(cell(c, row) for c in columns.values())] for name, row in rows.items()]
    heading = f"**{title}**\n\n" if title else ""
    return heading + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(workload: str, key: str, spec: str) -> Column:
    return lambda row: format(row[workload][key], spec)


def values(row: Row, traces: Iterable[str], key: str) -> list[float]:
    """Raises KeyError if any is missing, so that no summary quietly covers fewer traces."""
    return [row[trace][key] for trace in traces]


def mean(traces: Sequence[str], key: str, spec: str) -> Column:
    return lambda row: format(geometric_mean(values(row, traces, key)), spec)


def worst(traces: Sequence[str], key: str, spec: str) -> Column:
    return lambda row: format(max(values(row, traces, key)), spec)


def total(traces: Sequence[str], key: str) -> Column:
    return lambda row: f"{sum(values(row, traces, key)):,.0f}"


def per_trace(traces: Sequence[str], key: str, spec: str) -> dict[str, Column]:
    return {trace: figure(trace, key, spec) for trace in traces} | {"mean": mean(traces, key, spec)}


def rewrite_blocks(page: Path, blocks: Mapping[str, str]) -> None:
    """Replaces what lies between <!-- begin NAME --> and <!-- end NAME -->."""
    text = page.read_text()
    for name, block in blocks.items():
        found = re.search(f"<!-- begin {name} -->(.*?)<!-- end {name} -->", text, re.DOTALL)
        if not found:
            raise ValueError(f"{page} has no block named {name}")
        text = f"{text[: found.start(1)]}\n\n{block}\n\n{text[found.end(1) :]}"
    page.write_text(text)
