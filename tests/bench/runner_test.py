"""The runner's arithmetic and scheduling, on made-up figures and made-up programs."""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bench.runner.allocators import ALLOCATORS
from bench.runner.markdown import rewrite_blocks
from bench.runner.memory import COSTS
from bench.runner.memory_tables import memory_tables
from bench.runner.overflow_tables import overflow_tables
from bench.runner.pattern_tables import pattern_tables, scaling_tables
from bench.runner.patterns import GENERATOR
from bench.runner.programs import Build, Command, Plan
from bench.runner.result import Result
from bench.runner.schedule import interleave
from bench.runner.speed_tables import speed_tables
from bench.runner.summaries import SUMMARIES, PublishError, blocks_to_publish
from bench.runner.trace_sets import ROOT, TRACE_SETS, trace_name


def result_of(**tables):
    return Result("", {"a": {"streams": 1}, "b": {"streams": 2}}, tables)


def cell(table, row, column):
    lines = [[c.strip() for c in line.split("|")] for line in table.splitlines() if "|" in line]
    return next(line for line in lines if line[1] == row)[lines[0].index(column)]


def times(**by_trace):
    return {trace: {"ns_per_pair": ns} for trace, ns in by_trace.items()}


def tight(completed, cost):
    return {"tight_completed": completed} | {f"tight_{name}": cost for name in COSTS}


class TablesTest(unittest.TestCase):
    def test_the_fastest_peer_is_chosen_trace_by_trace_and_is_never_the_empty_loop(self):
        grid = {
            "forebay": times(a=10, b=10),
            "torch": times(a=40, b=160),
            "rmm": times(a=100, b=90),
            "empty-loop": times(a=1, b=1),
        }
        summary = speed_tables(result_of(traces=grid))[0]
        self.assertEqual(cell(summary, "forebay", "x PyTorch's speed"), "8.00")
        self.assertEqual(cell(summary, "forebay", "x the fastest peer's"), "6.00")

    def test_a_failed_trace_leaves_no_mean(self):
        summary = speed_tables(result_of(traces={"glibc": times(a=10)}))[0]
        self.assertEqual(cell(summary, "glibc", "ns per pair, traces"), "-")

    def test_one_stream_calls_leave_out_traces_with_several(self):
        calls = {"hot loop": 1, "a": 10, "b": 100}
        row = {name: {"driver_calls": n, "heap_allocations": 0} for name, n in calls.items()}
        summary = speed_tables(result_of(calls={"forebay": row}))[0]
        self.assertEqual(cell(summary, "forebay", "driver calls, one stream"), "11")

    def test_tight_costs_cover_the_same_traces_for_all_and_never_a_run_cut_short(self):
        grid = {
            "forebay": {"a": tight(1, 2), "b": tight(1, 30)},
            "torch-expandable": {"a": tight(1, 7), "b": tight(0, 50)},
            "rmm": {"a": tight(0, 1), "b": tight(1, 1)},
        }
        summary = memory_tables(result_of(memory=grid))[0]
        self.assertEqual([cell(summary, row, "1.01: host waits") for row in grid], ["2", "7", "-"])

    def test_rewriting_touches_only_the_named_block(self):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            other = "<!-- begin y -->kept<!-- end y -->"
            page.write_text(f"<!-- begin x -->old<!-- end x -->{other}")
            rewrite_blocks(page, {"x": "new"})
            self.assertEqual(page.read_text(), f"<!-- begin x -->\n\nnew\n\n<!-- end x -->{other}")
            self.assertRaisesRegex(ValueError, "no block named z", rewrite_blocks, page, {"z": ""})


def each(workload, key, figures):
    return {name: {workload: {key: n} if n else {}} for name, n in figures.items()}


class PatternTablesTest(unittest.TestCase):
    def test_the_smallest_device_is_compared_with_the_better_mode(self):
        grid = each("kv", "smallest_ratio", {"forebay": 1, "torch": 1.25, "torch-expandable": 2})
        table = pattern_tables(result_of(**{"pattern-memory": grid}))[0]
        self.assertEqual(cell(table, "kv", "forebay / PyTorch's better mode"), "0.800")

    def test_a_replay_that_ran_out_of_memory_has_no_time_and_no_ratio(self):
        for theirs, ratio in (4, "0.50"), (None, "-"):
            grid = each("kv on 2 x", "cold_ms", {"forebay": 2, "torch-expandable": theirs})
            table = pattern_tables(result_of(**{"pattern-time": grid}))[0]
            self.assertEqual(cell(table, "kv on 2 x", "forebay / torch-expandable"), ratio)

    def test_scaling_is_the_cost_among_many_over_that_among_few(self):
        row = {"400 streams": {"request_ns": 100}, "4000 streams": {"request_ns": 250}}
        table = scaling_tables(result_of(scaling={"forebay-bare": row}))[0]
        name = "a stream for each request: forebay-bare"
        self.assertEqual(cell(table, name, "10 x / 1 x"), "2.50")


def overflowed(capacity, overflow, completed=1, violations=0):
    return {
        "peak_live_bytes": 1000,
        "capacity_bytes": capacity,
        "peak_overflow_bytes": overflow,
        "completed": completed,
        "violations": violations,
    }


class OverflowTablesTest(unittest.TestCase):
    def test_only_what_could_be_avoided_counts_and_a_failure_has_no_figure(self):
        row = {
            "0.95 x": overflowed(950, 55, violations=2),
            "0.8 x": overflowed(800, 0, completed=0),
        }
        table, checks = overflow_tables(result_of(**{"overflow-traces": {"a": row}}))
        cells = [cell(table, "a", device) for device in ("1.0 x", "0.95 x", "0.8 x")]
        self.assertEqual(cells, ["-", "0.50%", "out of memory"])
        self.assertEqual(checks, "Of 2 replays, 1 completed. The checker found 2 violations.")


def run_on(trace_set):
    """A result in which every allocator has the same figures on each trace of the set."""
    traces = {trace_name(path): {"streams": 1} for path in TRACE_SETS[trace_set]}
    rates = {"one_thread_mpairs_per_s": 2, "two_threads_mpairs_per_s": 3}
    sizes = {"smallest_ratio": 1.25, "reserved_ratio": 1.5}
    tables = {
        "traces": {name: times(**dict.fromkeys(traces, 100)) for name in ALLOCATORS},
        "loops": {name: {"hot loop": {"4KiB_ns": 7, "4MiB_ns": 9}} for name in ALLOCATORS},
        "threads": {name: {"hot loop": rates} for name in ALLOCATORS},
        "memory": {name: {trace: tight(1, 2) | sizes for trace in traces} for name in ALLOCATORS},
    }
    return Result("Measured today.", traces, tables)


class PublishTest(unittest.TestCase):
    def test_speed_comes_from_the_main_traces(self):
        result = run_on("main")
        result.tables["traces"]["forebay"] = times(**dict.fromkeys(result.traces, 25))
        blocks = blocks_to_publish(result)
        self.assertEqual(list(blocks), ["speed"])
        self.assertIn("| `forebay` | 25 | 4.0 | 7 | 9 | 1.50 |", blocks["speed"])
        self.assertIn("No peer is faster", blocks["speed"])
        self.assertIn("Measured today.", blocks["speed"])

    def test_a_trace_on_which_a_peer_wins_is_named_even_if_the_peer_has_no_row(self):
        result = run_on("main")
        result.tables["traces"]["rmm-fixed"] |= times(**{"moe-train": 80})
        result.tables["traces"]["empty-loop"] |= times(**{"gpt2-train": 1})
        losses = re.findall(r"On `.*", blocks_to_publish(result)["speed"])
        expected = "On `moe-train`, `rmm-fixed` is faster than `forebay`: 80 ns against 100."
        self.assertEqual(losses, [expected])

    def test_memory_comes_from_the_fresh_traces_and_waits_from_those_that_both_complete(self):
        result = run_on("fresh")
        next(iter(result.tables["memory"]["torch-expandable"].values())).update(tight(0, 50))
        for figures in result.tables["memory"]["rmm-fixed"].values():
            del figures["reserved_ratio"]
        blocks = blocks_to_publish(result)
        self.assertEqual(list(blocks), ["memory", "waits"])
        self.assertIn("| `torch-expandable` | 1.250 | 1.250 | 1.500 | 6 |", blocks["memory"])
        self.assertIn("| `rmm-fixed` | 1.250 | 1.250 | - | 7 |", blocks["memory"])
        self.assertIn("| `forebay` | 12 | 12 | 12 | 12 |", blocks["waits"])

    def test_the_page_has_a_block_for_each_summary_and_no_other(self):
        page = (ROOT / "docs" / "benchmarks.md").read_text()
        self.assertCountEqual(re.findall(r"<!-- begin (.*) -->", page), SUMMARIES)

    def test_a_result_that_would_leave_the_page_with_less_is_refused(self):
        for message, spoil in {
            "--traces main --tables traces,loops,threads": lambda r: r.tables.pop("threads"),
            "--traces fresh --tables memory": lambda r: r.traces.popitem(),
            "the table traces lacks rmm": lambda r: r.tables["traces"].pop("rmm"),
            "two threads of cub": lambda r: r.tables["threads"]["cub"].update({"hot loop": {}}),
            "measurements failed": lambda r: r.failures.append("no luck"),
        }.items():
            result = run_on("main")
            spoil(result)
            self.assertRaisesRegex(PublishError, message, blocks_to_publish, result)

    def test_the_wrong_traces_are_refused_before_anything_is_measured(self):
        flags = "--build=nowhere", "--publish", "--traces=held-out"
        command = [sys.executable, "-B", "-m", "bench.runner", *flags]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("not published, since the page's tables come from", done.stderr)


class GeneratorTest(unittest.TestCase):
    def generate(self, words):
        command = [sys.executable, GENERATOR, *words.split()]
        return subprocess.run(command, capture_output=True, text=True)

    def test_the_seed_decides_the_trace(self):
        default, first, second = (
            self.generate(f"serve rows=100 {seed}").stdout for seed in ("", "seed=1", "seed=2")
        )
        self.assertEqual(default.count("alloc"), 50)
        self.assertEqual(default, first)
        self.assertNotEqual(first, second)

    def test_a_bad_argument_is_named_and_nothing_is_printed(self):
        for words, message in {
            "nothing": "invalid choice",
            "kv layers": "expected NAME=VALUE",
            "kv rows=100": "kv has no 'rows'",
            "kv layers=1.5": "layers must be a whole number",
            "huge small=big": "small must be a number",
            "serve lo=0": "lo must be above 0",
            "serve rows=59": "rows must be at least 60",
        }.items():
            done = self.generate(words)
            self.assertEqual((done.returncode, done.stdout), (2, ""))
            self.assertIn(message, done.stderr)


# Answers each request with the number of rounds that all such programs have run.
TAKES_TURNS = """
import os, sys
print("{}", flush=True)
for _ in sys.stdin:
    with open(sys.argv[1], "a") as log:
        log.write("x")
    print('{"turn": %d}' % os.path.getsize(sys.argv[1]), flush=True)
"""


class InterleaveTest(unittest.TestCase):
    def test_programs_take_turns_and_one_that_dies_is_reported(self):
        plan = Plan(Build(Path()), [], [], rounds=2)
        with tempfile.NamedTemporaryFile() as log, contextlib.redirect_stderr(io.StringIO()):
            working = Command([sys.executable, "-c", TAKES_TURNS, log.name])
            dying = Command([sys.executable, "-c", "raise SystemExit('no' + ' luck')"])
            rounds = interleave(plan, {("p", ""): working, ("q", ""): dying, ("r", ""): working})
        turns = {row: [sample["turn"] for sample in rounds[row, ""]] for row, _ in rounds}
        self.assertEqual(turns, {"p": [1, 3], "r": [2, 4]})
        self.assertRegex("\n".join(plan.failures), r"\A.*exited with 1: no luck\Z")
