"""`forebay tune`, on small traces that each have a known remedy."""

import pickle
import subprocess
import unittest

from cli_test import COMMAND, GIB, HEADER, MIB, ROOT, CommandTest, run

STEADY = 3 * [f"alloc,a,{64 * MIB},0", "free,a,,", "step,,,"]
# The last request fits the two holes only through a view, which the default slack does not make.
HOLES = [
    *(
        f"alloc,{name},{size * MIB},0"
        for name, size in {"a": 16, "b": 400, "c": 16, "d": 400}.items()
    ),
    *("free,a,,", "free,c,,", f"alloc,e,{32 * MIB},0"),
]
# Small chunks cannot serve the large request while one block pins each.
PINNED = [
    *(f"alloc,a{i},{64 * MIB},0" for i in range(4)),
    *(row for i in range(4) for row in (f"free,a{i},,", f"alloc,b{i},{40 * MIB},0")),
    f"alloc,c,{80 * MIB},0",
]


class TuneTest(CommandTest):
    def trace_of(self, rows):
        return self.write("rows.csv", (HEADER + "\n".join(rows) + "\n").encode())

    def assert_replays(self, trace, row, *flags):
        replay = self.report("replay", trace, *flags, conf=row["conf"])
        self.assertEqual({key: replay.get(key) for key in row}, row | {"conf": None})
        self.report("config", *flags, conf=row["conf"])


class Tune(TuneTest):  # label: unthreaded
    def test_noise_is_no_reason_to_change(self):
        trace = self.trace_of(STEADY)
        report = self.report("tune", trace)
        self.assertTrue(report["baseline_is_best"])
        self.assertEqual(report["unbeaten"], [report["baseline"]])
        text = run("tune", trace).stdout
        self.assertIn("the defaults are already best", text)
        self.assertIn("simulated", text)

    def test_the_line_can_be_pasted_and_saves_memory(self):
        trace = self.trace_of(HOLES)
        report = self.report("tune", trace)
        saved = report["baseline"]["peak_reserved_bytes"] - report["best"]["peak_reserved_bytes"]
        self.assertEqual(saved, 32 * MIB)
        line = run("tune", trace, conf=" Headroom = 1 g").stdout.splitlines()[-1]
        pasted = subprocess.run(
            ["sh", "-c", f'{line} "$0" replay "$1" --json', COMMAND, trace],
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertEqual(line, f"FOREBAY_CONF='headroom=1 g,{report['best']['conf']}'")
        self.assertIn(f'reserved_bytes": {report["best"]["peak_reserved_bytes"]},', pasted.stdout)

    def test_it_finds_what_fits_where_the_defaults_do_not(self):
        trace = self.trace_of(PINNED)
        device = ["--no_virtual_memory", "--capacity=280MiB"]
        report = self.report("tune", trace, *device)
        self.assertFalse(report["baseline"]["completed"])
        self.assert_replays(trace, report["best"], *device)
        self.assertIn("out of memory with the defaults", run("tune", trace, *device).stdout)

    def test_config_accepts_a_first_chunk_that_takes_nearly_the_whole_device(self):
        trace, device = self.trace_of(PINNED), ["--no_virtual_memory", "--capacity=260MiB"]
        best = self.report("tune", trace, *device)["best"]
        self.assertIn("initial_gpu_memory_in_mb=256", best["conf"])
        self.assert_replays(trace, best, *device)

    def test_the_trade_of_memory_for_waits_is_shown_and_no_limit_is_recommended(self):
        step = [f"alloc,a,{64 * MIB},0", "free,a,,", f"alloc,b,{64 * MIB},1", "free,b,,", "step,,,"]
        trace = self.trace_of(9 * step)
        report = self.report("tune", trace)
        tight, loose = report["unbeaten"]
        self.assertLess(tight["peak_reserved_bytes"], loose["peak_reserved_bytes"])
        self.assertGreater(tight["stream_waits"], loose["stream_waits"])
        self.assertEqual(report["best"], loose)
        for row in tight, loose:
            self.assert_replays(trace, row)
        self.assertNotIn("limit", self.report("tune", self.trace_of(step))["best"]["conf"])

    def test_given_options_stay(self):
        trace = self.trace_of(HOLES)
        for flags, conf in [(["--slack=0.3"], "slack=0"), ([], "slack=0.3")]:
            report = self.report("tune", trace, *flags, conf=conf)
            for row in report["unbeaten"]:
                self.assertIn("slack=0.3", row["conf"].split(","))
                self.assert_replays(trace, row)
        self.assert_refused(["tune", trace, "--fit=buddy"], "conflicts", conf="slack=0")
        self.assert_refused(["tune", trace], "in FOREBAY_CONF", conf="slak=0")
        self.assert_refused(["tune", trace, "--device=host"], "no meaning for tune")

    def test_live_data_that_is_too_large(self):
        trace = self.trace_of(STEADY)
        for flag, smallest in [("--capacity=60MiB", 64 * MIB), ("--limit=60MiB", None)]:
            report = self.report("tune", trace, flag, status=1)
            self.assertEqual(report["live_excess_bytes"], 4 * MIB)
            self.assertEqual(report["smallest_capacity_bytes"], smallest)
            text = run("tune", trace, flag).stdout
            self.assertIn("live data alone is 4.00 MiB too large", text)
            self.assertRegex(
                text, r"(?s)\A((?!FOREBAY_CONF).)*\nFOREBAY_CONF=(limit=60MiB,)?overflow=4MiB\n\Z"
            )

    def test_a_shortfall_that_is_not_the_live_data(self):
        trace = self.trace_of([f"alloc,a,{GIB + 1},0"])
        arguments = ["tune", trace, "--fit=buddy", "--capacity=1.5GiB"]
        report = self.report(*arguments, status=1)
        self.assertEqual(report["live_excess_bytes"], 0)
        self.assertAlmostEqual(report["smallest_capacity_bytes"], 2 * GIB, delta=4 * MIB)
        self.assertRegex(
            run(*arguments).stdout, r"live data alone would.*\n.* must be 51\d\.00 MiB larger"
        )

    def test_the_shortfall_is_that_of_the_options_that_need_least(self):
        trace = self.trace_of(PINNED)
        report = self.report("tune", trace, "--no_virtual_memory", "--capacity=100MiB", status=1)
        device = ["--no_virtual_memory", f"--capacity={report['smallest_capacity_bytes']}"]
        self.report("replay", trace, *device, conf=report["smallest_conf"])
        self.report("replay", trace, *device, status=1)

    def snapshot_of_failure(self, request, *later):
        """A device of 110 MiB, on which 60 MiB are live when the request fails."""
        events = [
            {"action": "segment_alloc", "addr": GIB, "size": 100 * MIB, "stream": 0},
            {"action": "alloc", "addr": GIB, "size": 60 * MIB, "stream": 0},
            {"action": "oom", "size": request, "device_free": 10 * MIB, "stream": 0},
            *later,
        ]
        return self.write("oom.pickle", pickle.dumps({"segments": [], "device_traces": [events]}))

    def test_the_request_that_ended_a_run_must_fit_the_files_own_device(self):
        report = self.report("tune", self.snapshot_of_failure(48 * MIB))
        self.assertEqual(report["capacity_bytes"], 110 * MIB)
        self.assertEqual(report["failed_request_bytes"], 48 * MIB)
        self.assertNotIn("Change nothing", run("tune", self.snapshot_of_failure(48 * MIB)).stdout)
        too_large = self.snapshot_of_failure(56 * MIB)
        self.assertEqual(self.report("tune", too_large, status=1)["live_excess_bytes"], 6 * MIB)
        self.report("tune", too_large, "--capacity=unlimited")
        retry = {"action": "alloc", "addr": 2 * GIB, "size": MIB, "stream": 0}
        coped = self.report("tune", self.snapshot_of_failure(56 * MIB, retry))
        self.assertIsNone(coped["failed_request_bytes"])

    def test_the_shortfall_is_the_recorded_runs_on_any_device(self):
        trace = self.snapshot_of_failure(55 * MIB)
        for flags, status in [([], 1), (["--capacity=100MiB"], 1), (["--capacity=1GiB"], 0)]:
            report = self.report("tune", trace, *flags, status=status)
            self.assertEqual(report["shortfall_bytes"], 5 * MIB)
        text = run("tune", trace).stdout
        self.assertRegex(text, r"Shortfall +5.00 MiB +at least")
        self.assertIn("at least 5.00 MiB too large", text)
        self.assertIn("at least 6.00 MiB larger", text)
        self.assertIn("The shortfall is for", run("tune", trace, "--capacity=100MiB").stdout)
        self.assertEqual(self.report("tune", self.snapshot_of_failure(MIB))["shortfall_bytes"], 0)
        self.assertIsNone(self.report("tune", self.trace)["shortfall_bytes"])

    def test_the_manual_names_every_key(self):
        manual = "".join((ROOT / "docs" / page).read_text() for page in ["cli.md", "tune.md"])
        fitting = self.report("tune", self.trace)
        failing = self.report("tune", self.trace, "--capacity=2MiB", status=1)
        keys = {*fitting, *failing, *failing["baseline"]}
        self.assertEqual([key for key in keys if f"`{key}`" not in manual], [])


if __name__ == "__main__":
    unittest.main()
