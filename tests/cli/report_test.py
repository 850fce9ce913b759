"""`forebay report`: its verdict, its data and its file. tests/python opens the page."""

import base64
import json
import os
import pickle
import random
import re
import resource
import signal
import unittest
import zlib

from cli_test import HEADER, MIB, ROOT, CommandTest, run
from torch_job import TorchJob, fragmented_job


def training(steps, kept, marked=True):
    """Each step builds up activations and frees them, and keeps `kept(step)` bytes for good."""
    rows = [f"alloc,weights,{100 * MIB},0"]
    for step in range(steps):
        rows += [f"alloc,a{layer},{8 * MIB},0" for layer in range(10)]
        rows += [f"free,a{layer},," for layer in range(10)]
        rows += [f"alloc,kept{step},{kept(step)},0"] if kept(step) else []
        rows += ["step,,,"] if marked else []
    return (HEADER + "\n".join(rows) + "\n").encode()


def failed(trace, request, room):
    """The trace, ended by a request that fails with all of the room reserved. Both are in MiB."""
    ending = f"#@ reserved {room * MIB}\n#@ oom {request * MIB} 0 0 0\n"
    return b"# forebay-trace version=1\n" + trace + ending.encode()


class ReportTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.page = self.folder / "page.html"

    def look(self, content, *flags):
        """The data in the page, of which --json prints a part."""
        path = self.write("trace", content) if isinstance(content, bytes) else content
        summary = self.report("report", path, "-o", self.page, *flags)
        packed = re.search(r'id="data">([^<]*)<', self.page.read_text("utf-8"))[1]
        data = json.loads(zlib.decompress(base64.b64decode(packed)))
        self.assertEqual(summary.pop("output"), str(self.page))
        self.assertEqual(summary, {key: data[key] for key in summary})
        return data

    def assert_says(self, data, answer, text):
        self.assertIn(text, " ".join(data["answers"][answer]["sentences"]))


class ReportVerdict(ReportTest):  # label: unthreaded
    def test_fragmentation_that_forebay_survives(self):
        data = self.look(fragmented_job().snapshot())
        self.assertEqual((data["cause"], data["completed"]), ("fragmentation", True))
        self.assertEqual(data["capacity_bytes"], 810 * MIB)
        self.assert_says(data, "held", "480.00 MiB (100%) comes from train.py:5 weights")
        self.assert_says(data, "why", "320.00 MiB unused")
        self.assertIn("forebay tune", data["answers"]["help"]["verbatim"])
        self.assertIn("simulated", data["assumptions"][0])

    def test_the_failed_request_is_replayed_with_the_options(self):
        job = TorchJob(reserved=500)
        job.alloc(0, 500)
        job.fail(300, device_free=1000)
        self.assertGreaterEqual(self.look(job.snapshot())["peak_reserved_bytes"], 800 * MIB)
        data = self.look(job.snapshot(), "--limit", "700MiB")
        self.assertEqual((data["completed"], data["rows_played"]), (False, data["rows"]))
        self.assert_says(data, "fit", "the limit of 700.00 MiB")
        self.assertIn("limit=700MiB", data["assumptions"][0])

    def test_the_flag_outranks_the_files_capacity_in_the_replay_only(self):
        job = TorchJob(reserved=500)
        job.alloc(0, 500)
        job.fail(300, device_free=100)
        data = self.look(job.snapshot())
        self.assertEqual((data["cause"], data["completed"]), ("live_data", False))
        self.assert_says(data, "help", "200.00 MiB less")
        data = self.look(job.snapshot(), "--capacity", "1GiB")
        self.assertEqual((data["cause"], data["completed"]), ("live_data", True))
        self.assert_says(data, "why", "424.00 MiB was held outside the allocator")

    def test_memory_freed_on_another_stream(self):
        for stream, cause in [(7, "streams"), (0, "fragmentation")]:
            job = TorchJob(reserved=500)
            job.alloc(0, 100)
            job.alloc(100, 400, stream=stream)
            job.free(100)
            job.fail(200, device_free=10)
            self.assertEqual(self.look(job.snapshot())["cause"], cause)

    def test_a_device_with_room_points_to_a_limit(self):
        job = TorchJob(reserved=100)
        job.alloc(0, 100)
        job.fail(200, device_free=1000)
        self.assertEqual(self.look(job.snapshot())["cause"], "limit")

    def test_a_trace_without_a_failure_is_judged_by_the_flags(self):
        steady = training(8, lambda _: 0)
        leaking = training(8, lambda _: 10 * MIB)
        for trace, flags, cause in [
            (steady, [], "none"),
            (steady, ["--capacity", "200MiB"], "none"),
            (steady, ["--capacity", "170MiB"], "live_data"),
            (steady, ["--limit", "170MiB"], "replay"),
            (leaking, ["--capacity", "220MiB"], "growth"),
            (leaking, ["--capacity", "120MiB"], "live_data"),
        ]:
            with self.subTest(flags=flags):
                data = self.look(trace, *flags)
                self.assertEqual((data["cause"], data["completed"]), (cause, cause == "none"))

    def test_a_long_forward_pass_is_not_blamed_on_growth(self):
        layers = [f"alloc,t,{16 * MIB},0\nalloc,a{i},{8 * MIB},0\nfree,t,,\n" for i in range(48)]
        data = self.look((HEADER + "".join(layers)).encode(), "--capacity", "300MiB")
        self.assertEqual(data["cause"], "live_data")
        self.assert_says(data, "why", "normal within one forward pass")
        leaking = training(30, lambda _: 3 * MIB, marked=False)
        self.assertEqual(self.look(leaking, "--capacity", "240MiB")["cause"], "growth")

    def test_forebays_recording_names_its_limit(self):
        recording = self.folder / "recording"
        run("replay", self.trace, "--limit", "80MiB", "--record", recording)
        (path,) = self.folder.glob("recording*")
        data = self.look(str(path))
        self.assertEqual(data["cause"], "limit")
        self.assertIn("Raise `limit`", data["answers"]["why"]["verbatim"])
        self.assertEqual(data["answers"]["fit"]["question"], "What a replay shows")

    def test_a_refusal_by_the_driver_is_not_called_fragmentation(self):
        cause = "Cause: the device refused memory that it showed as free"
        ending = f"#@ reserved {MIB}\n#@ oom {MIB} 0 0 {100 * MIB} {cause}\n"
        data = self.look(f"# forebay-trace version=1\n{HEADER}alloc,1,{MIB},0\n{ending}".encode())
        self.assertEqual((data["cause"], data["shortfall_bytes"]), ("unknown", 0))
        self.assert_says(data, "help", cause)

    def test_a_device_size_below_what_the_run_had_is_refused(self):
        path = self.write("trace", fragmented_job().snapshot())
        command = ["report", path, "-o", self.page, "--device_size", "80MiB"]
        self.assert_refused(command, "the run had 810.00 MiB")

    def test_memory_held_by_others_where_the_file_sizes_the_device(self):
        job = TorchJob(reserved=500)
        job.alloc(0, 500)
        job.fail(300, device_free=100)
        csv = run("convert", self.write("job", job.snapshot())).stdout
        data = self.look(csv.replace(str(600 * MIB), str(1024 * MIB)).encode())
        self.assertEqual((data["cause"], data["capacity_bytes"]), ("outside", 600 * MIB))
        self.assert_says(data, "why", "held 424.00 MiB of the device's 1.00 GiB")

    def test_the_terminal_gets_the_verdict_and_no_control_characters(self):
        trace = self.write("trace", fragmented_job(site="a\x1b[2Jb").snapshot())
        result = run("report", trace, "-o", self.page)
        self.assertTrue(result.stdout.startswith("There was enough memory, but it was fragmented"))
        self.assertIn("a?[2Jb", result.stdout)


class ReportGrowth(ReportTest):  # label: unthreaded
    def verdict(self, content):
        data = self.look(content)
        return data["cause"], data["pattern"]

    def test_a_leak_is_not_blamed_on_the_few_bytes_left_unused(self):
        leaking = training(400, lambda _: 2 * MIB)
        self.assertEqual(self.verdict(failed(leaking, 90, room=1000)), ("growth", "leak"))

    def test_unused_bytes_are_blamed_only_where_they_would_have_mattered(self):
        climbing = (HEADER + f"alloc,a,{980 * MIB},0\n").encode()
        self.assertEqual(self.verdict(failed(climbing, 10, room=1000)), ("live_data", None))
        self.assertEqual(self.verdict(failed(climbing, 10, room=1400)), ("fragmentation", None))
        has_fitted = climbing + f"alloc,b,{15 * MIB},0\nfree,b,,\n".encode()
        self.assertEqual(self.verdict(failed(has_fitted, 10, room=1000)), ("fragmentation", None))

    def test_a_small_leak_is_not_blamed_for_a_spike(self):
        spike = training(20, lambda _: MIB) + f"alloc,x,{500 * MIB},0\n".encode()
        data = self.look(failed(spike, 385, room=1000))
        self.assertEqual((data["pattern"], data["shortfall_bytes"]), ("spike", 5 * MIB))
        self.assert_says(data, "why", "leaked about 1.00 MiB a step")

    def test_a_cache_that_has_filled_up_is_not_part_of_a_leak(self):
        data = self.look(training(60, lambda step: 10 * MIB if step < 20 else 1024))
        self.assertEqual(data["grown_bytes"], 39 * 1024)

    def test_a_leak_that_begins_late_or_comes_seldom(self):
        for marked in True, False:
            for kept in lambda i: 20 * MIB * (i >= 90), lambda i: 20 * MIB * (i % 10 == 9):
                trace = failed(training(100, kept, marked), 30, room=320)
                self.assertEqual(self.verdict(trace), ("growth", "leak"))

    def test_a_late_leak_is_dated(self):
        data = self.look(failed(training(100, lambda i: 20 * MIB * (i >= 90)), 30, room=320))
        self.assert_says(data, "why", "the last 10 of 99 steps, the job leaked about 20.00 MiB")

    def test_only_marked_steps_make_a_leak_certain(self):
        for marked in True, False:
            data = self.look(failed(training(40, lambda _: 5 * MIB, marked), 30, room=320))
            self.assertEqual(data["pattern"], "leak")
            self.assertEqual("unless" not in data["headline"], marked)
            self.assertEqual("cannot tell" not in json.dumps(data["answers"]), marked)

    def test_a_cache_that_filled_late_in_the_run_is_no_leak(self):
        data = self.look(failed(training(130, lambda i: 4 * MIB * (i < 100)), 400, room=800))
        self.assertEqual((data["cause"], data["grown_bytes"]), ("live_data", 0))
        self.assert_says(data, "why", "and then stopped")

    def test_batches_of_random_sizes_are_no_growth(self):
        for seed in range(10):
            sizes = random.Random(seed).choices(range(1, 100), k=40)
            rows = [
                f"alloc,{i + 1},{n * MIB},0\nfree,{i},,\nstep,,,\n" for i, n in enumerate(sizes)
            ]
            data = self.look("".join([HEADER, "alloc,0,1,0\n", *rows]).encode())
            self.assertEqual(data["grown_bytes"], 0)


def rank(weights, failure=None):
    job = TorchJob(reserved=900)
    job.alloc(0, 100, "batch")
    job.alloc(100, weights, "weights")
    if failure:
        job.fail(failure, device_free=100)
    return job.snapshot()


class ReportDevices(ReportTest):  # label: unthreaded
    def test_every_device_is_shown_and_the_last_to_fail_leads(self):
        jobs = [pickle.loads(each) for each in (rank(50, 900), rank(200), rank(800, 300))]
        jobs[2]["device_traces"][0][-1]["time_us"] += 1
        snapshot = {
            "segments": [job["segments"][0] | {"device": i} for i, job in enumerate(jobs)],
            "device_traces": [job["device_traces"][0] for job in jobs],
        }
        data = self.look(pickle.dumps(snapshot))
        peaks = [(each["device"], each["peak_live_bytes"] // MIB) for each in data["devices"]]
        self.assertEqual(peaks, [("2", 900), ("0", 150), ("1", 300)])
        self.assertTrue(data["headline"].startswith("Device 2. "))
        data = self.look(pickle.dumps(snapshot), "--trace_device", "1")
        self.assertEqual(data["cause"], "none")
        self.assert_says(data, "devices", "2 ran out of memory")

    def test_the_rank_that_failed_leads_and_is_compared(self):
        contents = rank(200), rank(800, failure=300), rank(210), rank(200)[:-20]
        files = [self.write(f"rank{i}", content) for i, content in enumerate(contents)]
        data = self.look(*files)
        self.assertEqual((data["trace"], data["shortfall_bytes"]), (str(files[1]), 200 * MIB))
        self.assert_says(data, "devices", "train.py:5 weights: 800.00 MiB, against 210.00 MiB")
        self.assertEqual([bool(each["error"]) for each in data["devices"]], [False] * 3 + [True])
        self.assertRegex(run("report", *files, "-o", self.page).stdout, r"rank2 +0 +310.00 MiB")
        self.assert_refused(["report", *files, "-o", files[0]], "overwrite")
        self.assert_refused(["report", *files, self.folder / "typo", "-o", self.page], "typo")

    def test_others_are_blamed_only_for_more_than_a_context(self):
        for size, cause in ("1100MiB", "live_data"), ("2GiB", "outside"):
            self.assertEqual(self.look(rank(800, 150), "--device_size", size)["cause"], cause)

    def test_the_manual_names_every_key(self):
        data = self.look(self.write("a", rank(200)), self.write("b", rank(300)))
        manual = (ROOT / "docs" / "report.md").read_text()
        keys = [*data["devices"][0], *data["answers"]["devices"]]
        self.assertEqual([key for key in keys if f"`{key}`" not in manual], [])


class ReportData(ReportTest):  # label: unthreaded
    def test_a_leak_is_found_with_or_without_step_marks(self):
        for marked, steps in [(True, 8), (True, 100), (False, 8), (False, 100)]:
            with self.subTest(marked=marked, steps=steps):
                growth = self.look(training(steps, lambda _: 3 * MIB, marked))["growth"]
                self.assertEqual([h["name"] for h in growth["holders"]], ["blocks of 3.00 MiB"])
                self.assertIsNotNone(growth["total"])
                self.assertEqual(growth["total"]["step_bytes"], 3 * MIB)

    def test_a_leak_is_found_though_all_is_freed_at_exit(self):
        steps = [f"alloc,t,{16 * MIB},0\nalloc,a{i},{MIB},0\nfree,t,,\n" for i in range(200)]
        at_exit = [f"free,a{i},,\n" for i in range(200)]
        growth = self.look("".join([HEADER, *steps, *at_exit]).encode())["growth"]
        self.assertEqual([holder["name"] for holder in growth["holders"]], ["blocks of 1.00 MiB"])

    def test_warming_up_is_not_growth(self):
        for marked, steps in [(True, 12), (False, 12), (False, 1)]:
            with self.subTest(marked=marked, steps=steps):
                growth = self.look(training(steps, lambda step: MIB * (step < 3), marked))["growth"]
                self.assertEqual((growth["total"], growth["holders"]), (None, []))

    def test_thinning_keeps_a_peak_of_one_event(self):
        churn = "".join(f"alloc,a,{1000 + i},0\nfree,a,,\n" for i in range(10_001))
        data = self.look(f"{HEADER}{churn}alloc,a,{64 * MIB},0\nfree,a,,\n{churn}".encode())
        timeline = data["timeline"]
        self.assertLess(len(timeline["moments"]), 17_000)
        self.assertEqual(timeline["live"][timeline["moments"].index(20_003)], 64 * MIB)
        self.assertEqual(max(timeline["forebay"]), data["peak_reserved_bytes"])
        self.assertEqual(data["at_peak"]["sizes"][0]["bytes"], 64 * MIB)

    def test_watching_the_replay_does_not_change_it(self):
        trace = str(ROOT / "traces/resnet-train.csv.gz")
        data = self.look(trace, "--moment", "12345")
        replay = self.report("replay", trace)
        for key in ["peak_live_bytes", "peak_reserved_bytes", "rows_played"]:
            self.assertEqual(data[key], replay[key])
        maps, timeline = data["maps"], data["timeline"]
        self.assertIn(12345, maps["moments"])
        live_at = dict(zip(timeline["moments"], timeline["live"], strict=True))
        for moment, picture in zip(maps["moments"], maps["forebay"], strict=True):
            shown = sum(span - free for _, span, free, *_ in picture["pieces"])
            self.assertEqual(shown, live_at[moment])
        self.assertEqual(sum(cohort["blocks"] for cohort in data["cohorts"]), data["allocations"])

    def test_the_map_opens_where_the_replay_ran_out(self):
        data = self.look(training(100, lambda _: 3 * MIB), "--capacity", "300MiB")
        maps = data["maps"]
        self.assertEqual(maps["first"], data["rows_played"])
        self.assertEqual(maps["moments"][len(maps["forebay"]) - 1], data["rows_played"])

    def test_the_files_own_allocator_is_shown(self):
        data = self.look(fragmented_job().snapshot())
        self.assertEqual(set(data["timeline"]["own"]), {800 * MIB})
        self.assertEqual(data["maps"]["own"][-1]["largest_hole"], 40 * MIB)
        tags = [(tag["name"], tag["bytes"]) for tag in data["at_peak"]["tags"]]
        self.assertEqual(tags, [("model", 480 * MIB), ("", 320 * MIB)])


class ReportFile(ReportTest):  # label: unthreaded
    def test_the_input_is_never_overwritten(self):
        before = (self.folder / "small.csv").read_bytes()
        os.link(self.trace, self.folder / "link")
        for output in [self.trace, self.folder / "link"]:
            self.assertEqual(run("report", self.trace, "-o", output).returncode, 2)
        self.assertEqual((self.folder / "small.csv").read_bytes(), before)

    def test_a_failed_write_leaves_the_old_page_and_nothing_else(self):
        def fill_the_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.page.write_text("old")
        result = run("report", self.trace, "-o", self.page, preexec_fn=fill_the_disk)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertEqual(self.page.read_text(), "old")
        self.assertEqual({path.name for path in self.folder.iterdir()}, {"page.html", "small.csv"})

    def test_bad_usage_writes_nothing(self):
        self.assert_refused(["report", self.trace], "-o")
        self.assert_refused(["report", self.trace, "-o", self.page, "--moment", "99"], "22 events")
        self.assert_refused(["report", self.folder / "none", "-o", self.page], "none")
        self.assertFalse(self.page.exists())


if __name__ == "__main__":
    unittest.main()
