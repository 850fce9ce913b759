"""Trace rows and files, in the format of docs/traces.md."""

import collections
import csv
import gzip
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MIB, GIB = 1 << 20, 1 << 30
SUFFIX = ".csv.gz"
HEADER = "op,id,bytes,stream"
# Traces live in the repository, and tests replay them.
MAX_ROWS, MAX_FILE_BYTES = 400_000, 2_500_000


class BadTraceError(Exception):
    """A trace that is malformed or too large."""


class Row(NamedTuple):
    op: str
    buffer: int | None = None
    size: int | None = None
    stream: int | None = None

    def __str__(self) -> str:
        return ",".join("" if cell is None else str(cell) for cell in self)


@dataclass
class Summary:
    ops: collections.Counter[str] = field(default_factory=collections.Counter)
    sizes: list[int] = field(default_factory=list)
    streams: set[int] = field(default_factory=set)
    peak_bytes: int = 0
    end_bytes: int = 0


def summarise(rows: Iterable[Row]) -> Summary:
    """Measures a trace, and checks that it is well formed."""
    summary = Summary()
    seen: set[int] = set()
    live: dict[int, tuple[int, int]] = {}  # buffer -> (size, stream)
    for number, row in enumerate(rows, 1):
        summary.ops[row.op] += 1
        match row:
            case ("alloc", int(buffer), int(size), int(stream)) if buffer not in seen and size > 0:
                seen.add(buffer)
                live[buffer] = (size, stream)
                summary.sizes.append(size)
                summary.streams.add(stream)
                summary.end_bytes += size
                summary.peak_bytes = max(summary.peak_bytes, summary.end_bytes)
            case ("free", int(buffer), _, _) if buffer in live:
                summary.end_bytes -= live.pop(buffer)[0]
            case ("use", int(buffer), _, int(user)) if buffer in live and live[buffer][1] != user:
                summary.streams.add(user)
            case ("sync" | "step", _, _, _):
                pass
            case _:
                raise BadTraceError(f"row {number} is not valid there: {row}")
    return summary


def without_teardown(rows: Sequence[Row]) -> Sequence[Row]:
    """Cuts the frees that follow the last step, so that weights are still live at the end."""
    last_step = max(index for index, row in enumerate(rows) if row.op == "step")
    return rows[: last_step + 1]


def write(path: Path, notes: Iterable[str], rows: Sequence[Row]) -> None:
    """Writes the same bytes for the same rows, and never leaves half a file."""
    lines = [*(f"# {note}" for note in notes), HEADER, *map(str, rows), ""]
    data = gzip.compress("\n".join(lines).encode(), mtime=0)
    if len(rows) > MAX_ROWS or len(data) > MAX_FILE_BYTES:
        raise BadTraceError(
            f"{path}: {len(rows)} rows in {len(data)} bytes; "
            f"the limits are {MAX_ROWS} and {MAX_FILE_BYTES}"
        )
    partial = path.with_name(f".{path.name}.tmp")
    partial.write_bytes(data)
    partial.replace(path)


def read(path: Path) -> list[Row]:
    """Reads a file as `write` made it. The forebay command is the forgiving reader."""
    try:
        with gzip.open(path, "rt") as file:
            header, *lines = csv.reader(line for line in file if not line.startswith("#"))
        if ",".join(header) != HEADER:
            raise BadTraceError(f"{path}: the header is not {HEADER}")
        return [Row(op, *(int(cell) if cell else None for cell in cells)) for op, *cells in lines]
    except (EOFError, TypeError, ValueError, gzip.BadGzipFile) as error:
        raise BadTraceError(f"{path}: {error}") from error


def print_table_header(*titles: str) -> None:
    print_table_row(*titles)
    print("|---" * len(titles) + "|")


def print_table_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_stats(paths: Iterable[Path]) -> None:
    bands = ("<512 B", "512 B-1 MiB", "1-20 MiB", ">20 MiB")
    counts = ("rows", "steps", "streams", "uses", "syncs")
    print_table_header("trace", *counts, "peak GiB", "end GiB", "distinct sizes", *bands, "file kB")
    for path in paths:
        summary = summarise(read(path))
        ops, sizes = summary.ops, summary.sizes
        in_band = collections.Counter((n >= 512) + (n >= MIB) + (n > 20 * MIB) for n in sizes)
        print_table_row(
            path.name.removesuffix(SUFFIX),
            *(ops.total(), ops["step"], len(summary.streams), ops["use"], ops["sync"]),
            f"{summary.peak_bytes / GIB:.2f}",
            f"{summary.end_bytes / GIB:.2f}",
            len(set(sizes)),
            *(f"{in_band[band] / max(len(sizes), 1):.1%}" for band in range(len(bands))),
            path.stat().st_size // 1000,
        )
