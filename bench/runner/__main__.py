"""Measures Forebay beside its peers, prints Markdown tables and saves the figures as JSON."""

import argparse
import datetime
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bench.runner import markdown, memory, overflow, patterns, speed
from bench.runner.allocators import ALLOCATORS
from bench.runner.memory_tables import MEMORY, memory_tables
from bench.runner.overflow_tables import OVERFLOW_TABLES, overflow_tables
from bench.runner.pattern_tables import PATTERN_TABLES, pattern_tables, scaling_tables
from bench.runner.programs import Build, Plan, ProgramError
from bench.runner.result import Grid, Result
from bench.runner.speed_tables import SPEED, speed_tables
from bench.runner.summaries import PublishError, blocks_to_publish, summaries_for
from bench.runner.trace_sets import ROOT, TRACE_SETS, trace_name

MEASUREMENTS: dict[str, Callable[[Plan], Grid]] = {
    "traces": speed.time_traces,
    "loops": speed.time_hot_loops,
    "threads": speed.time_threads,
    "population": speed.time_populations,
    "instructions": speed.count_instructions,
    "calls": speed.count_calls,
    "memory": memory.measure_defaults,
    "options": memory.measure_options,
    "conditions": memory.measure_conditions,
    "pattern-memory": patterns.measure_memory,
    "pattern-time": patterns.time_replays,
    "scaling": patterns.time_scaling,
    "overflow-traces": overflow.measure_traces,
    "overflow-spikes": overflow.measure_spikes,
}
TABLE_GROUPS = {
    "speed": SPEED,
    "space": MEMORY,
    "patterns": PATTERN_TABLES,
    "overflow": OVERFLOW_TABLES,
}
TABLES_HELP = """\
A pair is an allocation and its free. The tables are:
  traces           the time of a pair, in the fastest warm pass over each trace
  loops            the same for one block of 4 KiB or 4 MiB, over and over
  threads          4 KiB pairs a second from one thread, and from two with a stream and a core
                   each; a dash if the machine was too busy to run them side by side
  population       the time of a pair among 10,000 or 1,000,000 live blocks of up to 4 KiB:
                   "replace" frees a random block, and "on top" frees the new one
  instructions     the instructions in a 4 KiB pair, counted by callgrind
  calls            the driver calls and heap allocations that a warm allocator makes;
                   "one stream" sums the loops and the traces that have one stream
  memory           the smallest device, the most reserved on an unlimited one, and the waits and
                   mapping time on one of 1.01 times the peak live bytes
  options          the same for Forebay with one option changed
  conditions       the same with the simulated GPU's prices, lag or jitter changed
  pattern-memory   the memory table, for the unkind patterns of traces/patterns.py
  pattern-time     the CPU time of a replay of each pattern, from an empty cache
  scaling          the time of a request with ten times the live blocks, or the finished streams
  overflow-traces  how much goes to host memory on devices that are too small
  overflow-spikes  the same for one long batch, and how much is still there in later steps

Forebay's memory figures are those of `forebay fit` and `forebay replay --check`. The peers always
run with the simulated GPU's default prices and lag, and no jitter.
"""


def names_from(
    known: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> Callable[[str], list[str]]:
    """Parses a comma-separated choice, and keeps it in the order of `known`."""

    def parse(text: str) -> list[str]:
        chosen = {name for word in text.split(",") for name in groups.get(word, [word])}
        if unknown := ", ".join(sorted(chosen - set(known))):
            raise argparse.ArgumentTypeError(f"{unknown}: not among {', '.join([*groups, *known])}")
        return [name for name in known if name in chosen]

    return parse


def parse_traces(text: str) -> dict[str, Path]:
    known = TRACE_SETS | {trace_name(p): [p] for paths in TRACE_SETS.values() for p in paths}
    traces: dict[str, Path] = {}
    for word in text.split(","):
        for file in known.get(word) or [Path(word).resolve()]:
            if not file.is_file():
                raise argparse.ArgumentTypeError(f"{word}: no file, nor among {', '.join(known)}")
            if traces.setdefault(trace_name(file), file) != file:
                raise argparse.ArgumentTypeError(f"two traces are named {trace_name(file)}")
    return traces


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh",
        description=__doc__,
        epilog=TABLES_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--tables",
        type=names_from(list(MEASUREMENTS), TABLE_GROUPS),
        default=list(MEASUREMENTS),
        help="".join(f"{group}, or any of {', '.join(t)}; " for group, t in TABLE_GROUPS.items())
        + "scaling",
    )
    parser.add_argument(
        "--allocators",
        type=names_from(list(ALLOCATORS), {}),
        default=list(ALLOCATORS),
        help=f"any of {', '.join(ALLOCATORS)}",
    )
    parser.add_argument(
        "--traces",
        type=parse_traces,
        default="main",
        help="main (the default), held-out, fresh, the names of traces in them, or files",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each timing gets")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, help="the JSON file (default: BUILD/result.json)")
    parser.add_argument("--load", type=Path, help="report on a saved result, and measure nothing")
    parser.add_argument(
        "--publish",
        action="store_true",
        help="rewrite docs/benchmarks.md's summary of speed, or with --traces fresh those of memory"
        " and the chart",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def describe_setting() -> str:
    git = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
    commit = subprocess.run(git, capture_output=True, text=True).stdout.strip() or "unknown"
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} x {model[1] if model else os.uname().machine}"
    options = f", with FOREBAY_CONF={conf}" if (conf := os.environ.get("FOREBAY_CONF")) else ""
    return f"Measured on {datetime.date.today()} at commit {commit}{options}, on {cores}; no GPU."


def measure(arguments: argparse.Namespace) -> Result:
    build = Build(arguments.build)
    chosen = [ALLOCATORS[name] for name in arguments.allocators]
    built = [allocator for allocator in chosen if build.program(allocator).exists()]
    traces = [build.describe(name, path) for name, path in arguments.traces.items()]
    plan = Plan(build, built, traces, arguments.rounds)
    result = Result(describe_setting(), {t.name: t.facts for t in traces}, failures=plan.failures)
    result.left_out = [f"{a.name} (not installed)" for a in chosen if a not in built]
    for name in arguments.tables:
        if name == "instructions" and not shutil.which("valgrind"):
            result.left_out.append("instructions (valgrind is not installed)")
            continue
        start = time.monotonic()
        result.tables[name] = MEASUREMENTS[name](plan)
        print(f"measured {name} in {time.monotonic() - start:.0f} s", file=sys.stderr)
    return result


def report(result: Result) -> str:
    """Every table for which the result has figures."""
    notes = [result.setting]
    if result.left_out:
        notes.append(f"Left out: {', '.join(result.left_out)}.")
    if result.failures:
        notes.append(f"{len(result.failures)} measurements failed; the JSON result says why.")
    kinds = speed_tables, memory_tables, pattern_tables, scaling_tables, overflow_tables
    return "\n\n".join([" ".join(notes), *(text for tables in kinds for text in tables(result))])


def publish(result: Result, result_file: Path) -> None:
    blocks = blocks_to_publish(result)
    markdown.rewrite_blocks(ROOT / "docs" / "benchmarks.md", blocks)
    if "memory" in blocks:
        chart = ["-m", "bench.runner.chart", result_file, ROOT / "docs" / "img" / "memory.svg"]
        subprocess.run([sys.executable, *map(str, chart)], check=True)


def run(arguments: argparse.Namespace) -> Result:
    result_file = arguments.load or arguments.output or arguments.build / "result.json"
    if arguments.load:
        result = Result.load(result_file)
    else:
        if arguments.publish:  # a refusal should come before minutes of measuring
            summaries_for(arguments.traces, arguments.tables)
        result = measure(arguments)
        result.save(result_file)
    for absent in result.left_out:
        print(f"left out: {absent}", file=sys.stderr)
    print(report(result))
    if arguments.publish:
        publish(result, result_file)
    return result


def main() -> None:
    try:
        result = run(parse_arguments())
    except (OSError, json.JSONDecodeError, ProgramError) as error:
        sys.exit(f"error: {error}")
    except PublishError as error:
        sys.exit(f"error: not published, since {error}")
    sys.exit(1 if result.failures else 0)


if __name__ == "__main__":
    main()
