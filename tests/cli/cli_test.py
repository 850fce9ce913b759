"""Runs the forebay command, named by FOREBAY_COMMAND, as its users do."""

import gzip
import json
import os
import pty
import select
import subprocess
import tempfile
import unittest
from pathlib import Path
from statistics import geometric_mean

COMMAND = os.environ["FOREBAY_COMMAND"]
ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20
GIB = 1 << 30
HEADER = "op,id,bytes,stream\n"
PEAK = 96 * MIB + 1000
STEP = (
    f"alloc,a,{64 * MIB},0\nalloc,b,{32 * MIB},1\nuse,b,,0\nfree,a,,\nfree,b,,\nsync,,,\nstep,,,\n"
)
SMALL = HEADER + "alloc,w,1000,0\n" + 3 * STEP


def run(*arguments, conf="", **streams):
    streams.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(
        [COMMAND, *arguments],
        env={**os.environ, "FOREBAY_CONF": conf},
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        **streams,
    )


class CommandTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.trace = self.write("small.csv", SMALL.encode())

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content)
        return str(path)

    def report(self, *arguments, status=0, conf=""):
        result = run(*arguments, "--json", conf=conf)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return json.loads(result.stdout)

    def assert_refused(self, arguments, *causes, status=2, conf=""):
        result = run(*arguments, conf=conf)
        self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
        for cause in causes:
            self.assertIn(cause, result.stderr)


class Usage(CommandTest):  # label: unthreaded
    def test_help_and_version_succeed(self):
        for arguments, text in [
            (["--help"], "replay TRACE"),
            (["help", "fit"], "--sweep"),
            (["replay", "-h"], "--check"),
            (["config", "--help"], "--reserve_fraction"),
            (["devices", "--help"], "--json"),
            (["--version"], "forebay 0."),
        ]:
            with self.subTest(arguments):
                result = run(*arguments)
                self.assertEqual((result.returncode, result.stderr), (0, ""))
                self.assertIn(text, result.stdout)

    def test_the_manual_names_every_flag_and_key(self):
        manual = "".join((ROOT / "docs" / page).read_text() for page in ["cli.md", "options.md"])
        for command in ["replay", "fit", "config"]:
            for line in run(command, "--help").stdout.splitlines():
                if line.startswith("  --"):
                    self.assertRegex(manual, f"`(--)?{line.split()[0][2:]}[` ]")
        keys = {
            *self.report("replay", self.trace, "--check", "--time", "--limit=1M", status=1),
            *self.report("fit", self.trace),
            *self.report("config"),
        }
        self.assertEqual([key for key in keys if f"`{key}`" not in manual], [])

    def test_mistakes_exit_2_and_name_the_cause(self):
        replay = ["replay", self.trace]
        for arguments, cause in [
            ([], "name a command"),
            (["repaly", self.trace], "did you mean replay?"),
            (["--hlep"], "did you mean --help?"),
            (["replay"], "needs a trace"),
            ([*replay, "other.csv"], '"other.csv" is unexpected'),
            (["devices", "cuda"], '"cuda" is unexpected'),
            ([*replay, "--capcity", "1G"], "did you mean --capacity?"),
            ([*replay, "--capacity"], "--capacity needs a value"),
            ([*replay, "--capacity", "--check"], "--capacity needs a value"),
            ([*replay, "--capacity", "lots"], "such as 80GiB"),
            ([*replay, "--capacity", "0"], "above 0"),
            ([*replay, "--lag", "-1"], "from 0 to 1000000000"),
            ([*replay, "--price_scale", "nan"], "price_scale"),
            ([*replay, "--check=maybe"], "check"),
            ([*replay, "--slack", "101"], "slack must be a number from 0 to 100"),
            ([*replay, "--limit="], "limit must be a size"),
            ([*replay, "--limit", "150%"], "or a share above 0% and up to 100%"),
            ([*replay, "--limit", "1G,fit=buddy"], "--limit takes one value"),
            ([*replay, "--device", "tpu"], "tpu"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(arguments, cause)

    def test_a_flag_without_meaning_is_never_ignored(self):
        on_host = ["replay", self.trace, "--device", "host"]
        for arguments, cause in [
            (["fit", self.trace, "--capacity", "1G"], "--capacity has no meaning for fit"),
            (["fit", self.trace, "--device", "host"], "needs the sim device"),
            (["fit", self.trace, "--sweep=0", "--sweep_percent=5"], "no meaning with --sweep 0"),
            (["config", "--check"], "--check has no meaning for config"),
            (["devices", "--limit", "1G"], "--limit has no meaning for devices"),
            (["replay", self.trace, "--seed", "1"], "--seed needs --jitter"),
            ([*on_host, "--capacity", "1G"], "--limit bounds memory"),
            ([*on_host, "--check"], "--check needs the sim device"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(arguments, cause)

    def test_flags_may_come_anywhere_in_either_form(self):
        expected = self.report("replay", self.trace, "--capacity", "1G", "--min_chunk_size", "4k")
        self.assertEqual(expected["capacity_bytes"], GIB)
        actual = self.report("--capacity=1G", "replay", "--min-chunk-size=4k", self.trace)
        self.assertEqual(actual, expected)

    def test_a_value_may_be_a_commands_name_or_look_like_a_flag(self):
        for name in "report", "-h":
            result = run("-o", name, "convert", self.trace, cwd=self.folder)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn("alloc", (self.folder / name).read_text())

    def test_an_empty_or_missing_value_leaves_the_next_argument_alone(self):
        self.assertEqual(self.report("replay", "--trace_device=", self.trace)["trace"], self.trace)
        report = self.report("replay", self.trace, "--capacity", status=2)
        self.assertEqual(report["error"], "--capacity needs a value")

    def test_the_last_of_a_repeated_flag_counts(self):
        switches = ["--no_virtual_memory", "--no_virtual_memory=false"]
        report = self.report("config", "--capacity=1G", "--capacity=2G", *switches)
        self.assertEqual((report["total_bytes"], report["backing"]), (2 * GIB, "pages"))

    def test_a_double_dash_ends_the_flags(self):
        self.write("--check", SMALL.encode())
        result = run("replay", "--json", "--", "--check", cwd=self.folder)
        self.assertEqual(json.loads(result.stdout)["trace"], "--check")

    def test_an_error_is_one_json_object_too(self):
        report = self.report("replay", "--nonsense", status=2)
        self.assertIn("--nonsense", report["error"])

    def test_output_that_cannot_be_written_is_a_failure(self):
        with Path("/dev/full").open("w") as full:
            result = run("replay", self.trace, stdout=full)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write", result.stderr)


class Replay(CommandTest):
    def test_reports_the_figures_of_an_unlimited_sim(self):
        report = self.report("replay", self.trace)
        self.assertIs(report["completed"], True)
        self.assertEqual(report["capacity_bytes"], 1024 * GIB)
        self.assertEqual(report["peak_live_bytes"], PEAK)
        self.assertGreaterEqual(report["peak_reserved_bytes"], PEAK)
        self.assertGreater(report["memory_calls"], report["steady_memory_calls"])
        self.assertGreater(report["mapping_ms"], report["steady_mapping_ms"])
        self.assertEqual((report["host_waits"], report["stream_waits"]), (0, 0))
        self.assertFalse({"violations", "ns_per_pair"} & set(report))
        self.assertEqual(self.report("replay", self.trace, "--capacity", "unlimited"), report)

    def test_check_and_time_add_their_keys_and_change_no_figure(self):
        plain = self.report("replay", self.trace)
        report = self.report("replay", self.trace, "--check", "--time")
        self.assertEqual(report["violations"], 0)
        self.assertIsInstance(report["ns_per_pair"], float)
        self.assertEqual({key: report[key] for key in plain}, plain)

    def test_is_readable_by_default_and_quiet_without_a_terminal(self):
        result = run("replay", self.trace, "--check")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertRegex(result.stdout, r"Peak live +96.00 MiB")
        self.assertIn("no violation", result.stdout)

    def test_sim_settings_reach_the_device(self):
        listed = self.report("replay", self.trace)["mapping_ms"]
        dear = self.report("replay", self.trace, "--price_scale", "10")["mapping_ms"]
        self.assertAlmostEqual(dear, 10 * listed, places=2)
        self.assertEqual(self.report("replay", self.trace, "--no_virtual_memory")["mapping_ms"], 0)

        rows = f"alloc,a,{GIB},0\nuse,a,,1\nfree,a,,\nalloc,b,{GIB},0\n"
        reuse = ["replay", self.write("reuse.csv", (HEADER + rows).encode()), "--lag", "1"]
        self.assertLess(self.report(*reuse)["peak_reserved_bytes"], 2 * GIB)
        late = self.report(*reuse, "--jitter", "1000000", "--seed", "1")
        self.assertGreaterEqual(late["peak_reserved_bytes"], 2 * GIB)

    def test_out_of_memory_exits_1_with_the_line_and_the_explanation(self):
        report = self.report("replay", self.trace, "--capacity", "90MiB", "--time", status=1)
        self.assertIs(report["completed"], False)
        self.assertEqual((report["failed_line"], report["ns_per_pair"]), (4, None))
        self.assertIn("32.00 MiB", report["error"])
        self.assertIn("Out of memory at line 4", run("replay", self.trace, "--limit=90M").stdout)

    def test_runs_on_the_host(self):
        report = self.report("replay", self.trace, "--device", "host", "--time", "--limit", "1G")
        self.assertIs(report["completed"], True)
        self.assertGreaterEqual(report["peak_reserved_bytes"], PEAK)
        self.assertIsNone(report["mapping_ms"])
        self.assertLessEqual({"wall_ms", "ns_per_pair"}, set(report))

    def test_reads_standard_input(self):
        result = run("replay", "-", "--json", input=SMALL)
        self.assertEqual(json.loads(result.stdout)["peak_live_bytes"], PEAK)

    def test_a_bad_trace_exits_2_with_its_file_and_line(self):
        broken = self.write("broken.csv", (HEADER + "alloc,1,8,0\nfree,2,,\n").encode())
        cut = self.write("cut.csv.gz", gzip.compress(SMALL.encode())[:-4])
        for command in ["replay", "fit"]:
            self.assert_refused([command, broken], "broken.csv:3: ")
            self.assert_refused([command, cut], "cut.csv.gz:", "cut short")
            self.assert_refused([command, str(self.folder / "absent.csv")], "absent.csv")

    def test_any_file_name_stays_text(self):
        path = self.write(os.fsdecode(b'a "b" %s \x1b[2J \xff.csv'), SMALL.encode())
        self.assertIn('a "b" %s \x1b[2J \ufffd.csv', self.report("replay", path)["trace"])
        self.assertNotIn("\x1b", run("replay", path).stdout)

    def test_long_work_shows_progress_on_a_terminal(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [COMMAND, "replay", "-"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal, text=True
        ) as process:
            assert process.stdin
            process.stdin.write(SMALL)
            # The trace goes on until something is shown, so the machine's speed does not matter.
            while not select.select([screen], [], [], 0.02)[0]:
                process.stdin.write("# more to come\n" * 10_000)
        self.assertEqual(process.returncode, 0)
        self.assertIn(b"reading, at ", os.read(screen, 4096))


class Fit(CommandTest):  # label: unthreaded
    def test_the_trace_runs_on_the_smallest_capacity_and_not_a_page_below(self):
        report = self.report("fit", self.trace, "--sweep", "5", "--check")
        smallest = report["smallest_capacity_bytes"]
        self.assertEqual((report["swept_capacities"], report["violations"]), (5, 0))
        self.assertEqual(report["failing_capacities_bytes"], [])
        self.report("replay", self.trace, "--capacity", str(smallest))
        self.report("replay", self.trace, "--capacity", str(smallest - 2 * MIB), status=1)
        self.assertIn(f"{smallest} bytes", run("fit", self.trace).stdout)

    def test_options_apply_to_every_trial(self):
        report = self.report("fit", self.trace, "--headroom", "1GiB")
        self.assertGreaterEqual(report["smallest_capacity_bytes"], GIB + PEAK)

    def test_a_failing_trial_does_not_wait_for_memory(self):
        fit = ["fit", self.trace, "--headroom=1GiB"]
        waiting = run(*fit, "--wait_for_memory_ms=86400000", timeout=300)
        self.assertEqual((waiting.returncode, waiting.stdout), (0, run(*fit).stdout))

    def test_ends_when_no_capacity_can_work(self):
        self.assert_refused(["fit", self.trace, "--limit", "10M"], "no capacity", "limit", status=1)


class Config(CommandTest):
    def test_applies_the_sizing_rules_to_the_empty_device(self):
        report = self.report(
            *["config", "--device", "sim", "--capacity", "16GiB", "--reserve_fraction", "0.5"],
            *["--fraction_of_gpu_memory_to_use", "0.25", "--reallocate_gpu_memory_in_mb", "100"],
        )
        sizes = [
            report[f"{name}_bytes"] for name in ["initial", "realloc", "min_chunk", "max_chunk"]
        ]
        self.assertEqual(sizes, [2 * GIB, 100 * MIB, 256, 2 * GIB])

    def test_says_which_backing_and_why(self):
        self.assertEqual(self.report("config")["backing"], "pages")
        report = self.report("config", "--no_virtual_memory")
        self.assertEqual(report["backing"], "chunks")
        self.assertIn("virtual memory", report["backing_reason"])
        self.assertIn(report["backing_reason"], run("config", "--no_virtual_memory").stdout)

    def test_flags_go_over_the_environment(self):
        report = self.report("config", "--min_chunk_size=4k", conf="min_chunk_size=1k,fit=buddy")
        self.assertEqual((report["min_chunk_bytes"], report["fit"]), (4096, "buddy"))

    def test_says_where_each_option_came_from(self):
        arguments, conf = ["config", "--limit=1GiB", "--fit=buddy"], " Limit = 2g,debug=on"
        options = self.report(*arguments, conf=conf)["options"]
        for name, value, source in [
            ("limit", "1GiB", "flag"),
            ("debug", "on", "FOREBAY_CONF"),
            ("quarantine", "64MiB", "other options"),
            ("min_chunk_size", "256", "device"),
            ("overflow", "0", "default"),
        ]:
            self.assertEqual(options[name], {"value": value, "source": source})
        self.assertRegex(
            run(*arguments, conf=conf).stdout, r"limit +1GiB +flag; over 2g in FOREBAY"
        )

    def test_setting_what_it_shows_changes_nothing(self):
        for mode in ["", "debug=on,flight=f", "growth=preallocate", "fit=buddy", "annotate=on"]:
            conf = f"overflow=0,keep=0,{mode}"  # their sizes are null until they are set
            before = self.report("config", conf=conf)
            values = {name: each["value"] for name, each in before.pop("options").items()}
            after = self.report("config", conf=",".join(map("=".join, values.items())))
            again = {name: each["value"] for name, each in after.pop("options").items()}
            self.assertEqual((after, again), (before, values))

    def test_shows_nothing_that_the_mode_ignores(self):
        report = self.report("config", "--capacity=1GiB")
        self.assertEqual(report["available_bytes"], GIB)
        for key in "initial_bytes", "realloc_bytes", "max_chunk_bytes":
            self.assertIsNone(report[key])
        self.assertNotRegex(run("config").stdout, "First chunk|Largest chunk|fraction")
        self.assertNotRegex(run("config", "--backing=chunks").stdout, "slack|page_size")
        on_host = ["config", "--device=host", "--overflow=1GiB"]
        self.assertEqual(self.report(*on_host)["ignored_options"], ["overflow"])
        self.assertIn("overflow is set, but has no effect", run(*on_host).stdout)

    def test_a_small_limit_with_no_unit_gets_one_warning(self):
        for command in [["config"], ["fit", self.trace]]:
            for flags, conf in [(["--limit=20"], ""), ([], "limit=20")]:
                result = run(*command, *flags, conf=conf)
                self.assertEqual(result.stderr.count("limit=20 has no unit"), 1, result.stderr)
        for limit in "20B", "512KiB", "20%", str(MIB):
            self.assertEqual(run("config", "--limit", limit).stderr, "")

    def test_only_a_near_name_is_suggested(self):
        for arguments, conf in [
            (["config"], "expandable_segments=True"),
            (["config", "--verbose"], ""),
            (["install"], ""),
        ]:
            result = run(*arguments, conf=conf)
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, "unknown (option|flag|command)")
            self.assertNotIn("did you mean", result.stderr)

    def test_bad_or_conflicting_options_exit_2(self):
        for command in [["config"], ["replay", self.trace], ["fit", self.trace]]:
            with self.subTest(command):
                self.assert_refused(command, "FOREBAY_CONF", "did you mean limit?", conf="limt=1G")
                self.assert_refused([*command, "--fit=buddy", "--backing=pages"], "fit", "backing")

    def test_a_chunk_above_the_available_bytes_exits_1(self):
        options = ["--capacity=1G", "--growth=preallocate", "--initial_gpu_memory_in_mb=2000"]
        for command in [["config"], ["replay", self.trace]]:
            report = self.report(*command, *options, status=1)
            self.assertIn("initial_gpu_memory_in_mb", report["error"])


class Shares(CommandTest):
    def test_config_shows_what_they_come_to(self):
        flags = ["config", "--capacity=8GiB", "--limit=50%", "--overflow=150%"]
        report = self.report(*flags, conf="headroom=12.5%,limit=1%")
        sizes = [report[f"{name}_bytes"] for name in ["limit", "headroom", "overflow", "keep"]]
        self.assertEqual(sizes, [4 * GIB, GIB, 12 * GIB, None])
        self.assertEqual(report["available_bytes"], 7 * GIB)
        self.assertRegex(run(*flags).stdout, r"Limit +4.00 GiB")

    def test_a_replay_is_bound_by_its_share_of_the_capacity(self):
        replay = ["replay", self.trace, "--capacity=400MiB"]
        self.report(*replay, "--limit=50%")
        for flags, conf in [(["--limit=20%"], ""), ([], "limit=20%")]:
            report = self.report(*replay, *flags, conf=conf, status=1)
            self.assertIn("limit of 80.00 MiB", report["error"])

    def test_overflow_may_exceed_the_device(self):
        replay = ["replay", self.trace, "--capacity=40MiB"]
        self.report(*replay, "--overflow=100%", status=1)
        self.assertGreater(self.report(*replay, "--overflow=300%")["peak_overflow_bytes"], 40 * MIB)

    def test_fit_takes_the_share_of_each_capacity(self):
        whole = self.report("fit", self.trace)["smallest_capacity_bytes"]
        quarter = self.report("fit", self.trace, "--limit=25%")["smallest_capacity_bytes"]
        self.assertAlmostEqual(quarter, 4 * whole, delta=8 * MIB)

    def test_fit_passes_over_capacities_whose_limit_is_below_the_first_chunk(self):
        report = self.report("fit", self.trace, "--limit=50%", "--initial_gpu_memory_in_mb=200")
        self.assertEqual(report["smallest_capacity_bytes"], 400 * MIB)

    def test_tune_keeps_the_share_in_its_advice(self):
        tune = ["tune", self.trace, "--capacity=400MiB"]
        self.assertIn("FOREBAY_CONF='limit=50%", run(*tune, "--limit=50%").stdout)
        by_share, by_size = (run(*tune, f"--limit={limit}") for limit in ["20%", "80MiB"])
        self.assertEqual((by_share.returncode, by_size.returncode), (1, 1))
        self.assertIn("80.00 MiB", by_share.stdout)

    def test_stress_holds_the_allocator_to_them(self):
        for device, flags in [
            ("sim", ["--limit=50%", "--overflow=25%"]),
            ("host", ["--limit=.5%"]),
        ]:
            with self.subTest(device):
                report = self.report("stress", "--device", device, "--operations=3000", *flags)
                self.assertEqual(report["violations"], 0)

    def test_run_passes_them_on(self):
        result = run("run", "--limit", "50%", "--", "printenv", "FOREBAY_CONF")
        self.assertEqual(result.stdout, "limit=50%\n")


class Devices(CommandTest):
    def test_each_back_end_has_devices_or_a_reason(self):
        backends = {backend["name"]: backend for backend in self.report("devices")["backends"]}
        self.assertLessEqual({"cuda", "hip", "sycl", "host", "sim"}, set(backends))
        self.assertEqual(backends["sim"]["devices"][0]["total_bytes"], 1024 * GIB)
        text = run("devices").stdout
        for name, backend in backends.items():
            self.assertTrue(backend["devices"] if backend["available"] else backend["reason"], name)
            self.assertIn(name, text)


class RecordedTraces(CommandTest):  # label: slow
    def test_all_seven_are_clean_under_the_checker(self):
        traces = sorted((ROOT / "traces").glob("*.csv.gz"))
        self.assertEqual(len(traces), 7)
        for trace in traces:
            with self.subTest(trace.name):
                report = self.report("replay", str(trace), "--check")
                self.assertEqual((report["violations"], report["rows_played"]), (0, report["rows"]))

    def test_the_checker_changes_no_figure(self):
        flags = ["replay", str(ROOT / "traces" / "fsdp-streams.csv.gz"), "--capacity=34.7GiB"]
        unchecked = self.report(*flags)
        checked = self.report(*flags, "--check")
        self.assertEqual({key: checked[key] for key in unchecked}, unchecked)

    def test_bare_streams_and_late_events_are_clean_too(self):
        trace = str(ROOT / "traces" / "fsdp-streams.csv.gz")
        for flags in [["--bare_streams"], ["--lag=500", "--jitter=500", "--seed=7"]]:
            with self.subTest(flags):
                self.assertEqual(self.report("replay", trace, "--check", *flags)["violations"], 0)


class MemoryTargets(CommandTest):  # label: slow
    """What Forebay promises on the seven traces. The simulation is deterministic."""

    traces = tuple(str(path) for path in sorted((ROOT / "traces").glob("*.csv.gz")))

    def ratios(self, key, command, *flags):
        reports = [self.report(command, trace, *flags) for trace in self.traces]
        return reports, [report[key] / report["peak_live_bytes"] for report in reports]

    def test_the_smallest_device_is_close_to_the_live_bytes_and_larger_ones_work(self):
        sweep = ["--sweep=20", "--sweep_percent=5"]
        reports, ratios = self.ratios("smallest_capacity_bytes", "fit", *sweep)
        self.assertLessEqual(geometric_mean(ratios), 1.003)
        self.assertLessEqual(max(ratios), 1.008)
        self.assertEqual([r["failing_capacities_bytes"] for r in reports], [[]] * 7)

    def test_little_is_reserved_on_an_unlimited_device_with_no_wait(self):
        for flags, most in [([], 1.03), (["--slack=0.01"], 1.02)]:
            reports, ratios = self.ratios("peak_reserved_bytes", "replay", *flags)
            self.assertLessEqual(geometric_mean(ratios), most)
            self.assertEqual(sum(r["stream_waits"] + r["host_waits"] for r in reports), 0)

    def test_one_percent_to_spare_is_enough_without_stalling(self):
        reports = []
        for trace in self.traces:
            capacity = self.report("replay", trace)["peak_live_bytes"] * 101 // 100
            reports.append(self.report("replay", trace, "--check", f"--capacity={capacity}"))
        bounds = {
            "host_waits": 0,
            "stream_waits": 400,
            "mapping_ms": 5400,
            "steady_mapping_ms": 500,
        }
        for key, most in bounds.items():
            self.assertLessEqual(sum(report[key] for report in reports), most, key)


if __name__ == "__main__":
    unittest.main()
