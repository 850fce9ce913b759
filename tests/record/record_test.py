"""Records programs by option alone, and reads their files with the command."""

import csv
import json
import os
import resource
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

FOREBAY = os.environ["FOREBAY"]
RECORDED = os.environ["RECORDED"]
MIB = 1 << 20


class Trace:
    def __init__(self, path, *flags):
        command = [FOREBAY, "convert", path, *flags]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        self.notes = [line[3:] for line in lines.splitlines()[1:] if line.startswith("#")]
        self.rows = list(csv.DictReader(x for x in lines.splitlines() if not x.startswith("#")))
        self.allocs = [row for row in self.rows if row["op"] == "alloc"]
        self.sizes = [int(row["bytes"]) for row in self.allocs]

    def noted(self, word):
        return [note.split(" ", 1)[1] for note in self.notes if note.startswith(word + " ")]

    def stack(self, number):
        frames = {n: rest for n, *rest in (note.split(" ", 2) for note in self.noted("frame"))}
        while number != "0":
            number, text = frames[number]
            yield text


class Recording(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, scene, conf, file_bytes=None, stderr=subprocess.PIPE):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

        env = os.environ | {"FOREBAY_CONF": conf}
        if scene == "family":  # a child inherits the memory of a writer, and not its thread
            env["ASAN_OPTIONS"] = "detect_leaks=0"
        return subprocess.Popen(
            [RECORDED, scene],
            cwd=self.folder,
            env=env,
            stderr=stderr,
            text=True,
            preexec_fn=limit_files if file_bytes else None,
        )

    def play(self, scene, conf, status=0):
        with self.start(scene, conf) as process:
            errors = process.communicate(timeout=200)[1]
        self.assertEqual(process.returncode, status, errors)
        if status == 0:
            self.assertEqual(errors, "")
        return errors

    def play_with_room_for(self, file_bytes, scene, conf="record=run", status=0):
        """Returns the warnings. SIGXFSZ has its default action, which would end the program."""
        with self.start(scene, conf, file_bytes) as process:
            warnings = process.communicate(timeout=200)[1].splitlines()
        self.assertEqual(process.returncode, status, warnings)
        return warnings

    def command(self, *arguments):
        return subprocess.check_output([FOREBAY, *arguments], cwd=self.folder, text=True)

    def only(self, pattern):
        (path,) = self.folder.glob(pattern)
        return path

    def replay(self, path):
        command = [FOREBAY, "replay", path, "--json"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def test_without_the_option_there_is_no_file(self):
        self.play("two_streams", "")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_it_has_times_streams_and_tags(self):
        began = time.monotonic_ns()
        self.play("two_streams", "record=run")
        elapsed = time.monotonic_ns() - began
        trace = Trace(self.only("run.*.trace"))
        self.assertEqual(
            [f"{row['op']} {row['id']} {row['stream']}".strip() for row in trace.rows],
            ["alloc 1 0", "alloc 2 1", "use 2 0", "alloc 3 0", "use 3 1"]
            + [f"free {number}" for number in (3, 2, 1)],
        )
        self.assertEqual(trace.sizes, [5 * MIB, 1000, 77])
        self.assertRegex(trace.allocs[0]["tag"], "^weights.*old")
        self.assertEqual(trace.allocs[1]["tag"], "")
        self.assertTrue(99e6 < int(trace.allocs[2]["time_ns"]) < elapsed)
        self.assertGreater(int(trace.noted("reserved")[-1]), 5 * MIB)
        self.assertEqual(Trace(self.only("run.*"), "--trace_device", "host:0").sizes, [123])

    def test_stacks_start_outside_forebay(self):
        self.play("two_streams", "record=./,record_stacks=on")
        trace = Trace(self.only("forebay.*.trace"))
        stack = " < ".join(trace.stack(trace.allocs[0]["stack"]))
        self.assertRegex(stack, "LoadWeights.* < .*TwoStreams.* < main")
        self.assertNotIn("libforebay", stack)

    def test_threads_lose_no_event(self):
        self.play("threads", "record=run")
        trace = Trace(self.only("run.*"))
        self.assertEqual([trace.sizes.count(size) for size in (1, 2, 3)], [70_000] * 3)
        self.assertEqual((len(trace.rows), trace.noted("assumed")), (420_000, []))

    @unittest.skipIf(os.environ["SANITIZE"] == "thread", "it allows no thread after a fork")
    def test_each_process_that_allocates_has_a_file(self):
        self.play("family", "record=run")
        sizes = [Trace(path).sizes for path in self.folder.iterdir()]
        self.assertEqual(sorted(sizes), [[1, 3], [2]])

    def test_it_outlasts_closed_descriptors_and_a_new_directory(self):
        self.play("close_all", "record=run")
        self.assertEqual(Trace(self.only("run.*")).sizes, [1, 2])
        self.assertEqual(self.only("own").read_bytes(), b"")

    @unittest.skipIf(os.environ["SANITIZE"], "a sanitizer needs descriptors, and may have a thread")
    def test_it_outlasts_a_pause_and_a_lack_of_descriptors_but_not_the_program(self):
        self.play("interrupted", "record=run")
        self.assertEqual(Trace(self.only("run.*")).sizes, [1, 2, 3])

    def test_a_killed_process_leaves_a_readable_file(self):
        with self.start("endless", "record=run") as process:
            while process.poll() is None and not any(
                path.stat().st_size > 1000 for path in self.folder.iterdir()
            ):
                time.sleep(0.001)
            process.kill()
        self.assertTrue(json.loads(self.replay(self.only("run.*")).stdout)["completed"])

    def test_a_full_disk_ends_the_recording_with_one_warning(self):
        (warning,) = self.play_with_room_for(10_000, "full_disk", "record=run,flight=run")
        path = self.only("*")
        self.assertRegex(warning, f"^forebay: .*{path.name}.*File too large.*cut short")
        self.assertIn(path.stat().st_size, (9_999, 10_000))
        self.assertGreater(len(Trace(path).sizes), 100)

    def test_the_message_does_not_name_a_recording_that_lacks_the_failure(self):
        lines = self.play_with_room_for(10_000, "run_out_after_a_full_disk", status=1)
        self.assertEqual(lines[-1], "  Recording: cut short before this failure.")

    def test_no_command_says_that_a_cut_recording_fits(self):
        self.play_with_room_for(10_000, "full_disk", "record=run,flight=run")
        path = self.only("*")
        self.assertIn("cut short", self.command("convert", path, "-o", "converted.csv"))
        for file in path, "converted.csv":
            for command in ["replay"], ["fit"], ["tune"], ["report", "-o", "page.html"]:
                text = self.command(*command, file)
                self.assertIn("The recording is cut short.", text)
                self.assertNotRegex(text, "Yes|Completed|fits in")
                answer = json.loads(self.command(*command, file, "--json"))
                self.assertEqual((answer["cut"], answer.get("fits")), (True, None))

    def test_the_file_says_that_it_is_cut_also_between_two_records(self):
        for file_bytes in [*range(9, 25), *range(120, 132)]:
            self.assertEqual(len(self.play_with_room_for(file_bytes, "brief")), 1)
            self.assertIn("cut short", self.replay(self.only("*")).stdout, file_bytes)
            self.only("*").unlink()

    def test_a_recording_that_has_room_is_not_cut(self):
        self.assertEqual(self.play_with_room_for(10_000, "brief"), [])
        self.assertFalse(json.loads(self.replay(self.only("*")).stdout)["cut"])

    def test_a_warning_that_cannot_be_written_does_not_end_the_program(self):
        with tempfile.TemporaryFile(buffering=0) as log:
            log.write(bytes(100))
            self.assertEqual(self.start("brief", "record=run", 100, log).wait(), 0)

    def test_a_flight_recording_that_cannot_be_written_is_not_lost_in_silence(self):
        conf = "limit=32MiB,flight=run"
        (warning,) = self.play_with_room_for(100, "run_out", conf, -signal.SIGKILL)
        self.assertRegex(warning, "flight recording is lost.*File too large")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_file_that_is_cut_or_damaged_anywhere_is_read_or_refused(self):
        self.play("two_streams", "record=run")
        whole = self.only("run.*").read_bytes()
        changed = self.folder / "changed"
        for lost in range(1, 12):
            changed.write_bytes(whole[:-lost])
            self.assertEqual(Trace(changed).sizes, [5 * MIB, 1000, 77])
        for place in range(9, len(whole), 7):
            changed.write_bytes(whole[:place] + b"\xff" * 3 + whole[place + 3 :])
            self.assertIn(self.replay(changed).returncode, (0, 1, 2), place)
        changed.write_bytes(whole[:8] + b"\x04" + whole[9:])
        self.assertIn("of version 4", self.replay(changed).stderr)

    def test_a_file_of_version_1_opens_whole(self):
        """It has every op of that version. A record is its op, seven numbers and any text."""

        def record(op, address=0, size=0, tag=0, stack=0, text=b""):
            return bytes([op, 0, address, 0, size or len(text), 0, tag, stack]) + text

        path = self.folder / "old"
        path.write_bytes(
            b"FOREBAY\x1a\x01"
            + record(10, text=b"cuda:0")
            + record(14, text=b"views=off")
            + record(7, size=120)
            + record(11, tag=1, text=b"weights")
            + record(12, text=b"main")
            + record(5, size=100)
            + record(1, address=2, size=11, tag=1, stack=1)
            + record(4)
            + record(2)
            + record(1, address=2, size=12)
            + record(3)
            + record(6, size=99)
            + record(8, address=2, size=13)
            + record(13, text=b"no room")
            + record(9)
        )
        trace = Trace(path)
        ops = " ".join(row["op"] for row in trace.rows)
        self.assertEqual((ops, trace.sizes), ("alloc alloc use free alloc free", [13, 11, 12]))
        self.assertEqual(trace.allocs[1]["tag"], "weights")
        self.assertEqual(list(trace.stack(trace.allocs[1]["stack"])), ["main"])
        self.assertEqual((trace.noted("reserved"), trace.noted("capacity")), (["100"], ["120"]))
        self.assertEqual(trace.noted("oom"), ["99 0 0 20 no room"])
        self.assertIn("views=off", " ".join(trace.noted("assumed")))
        self.assertNotIn("cut", trace.notes)

    def test_steps_are_marked_in_each_memory_that_they_used(self):
        self.play("steps", "record=run,flight=run")
        for path in self.only("run.*.trace"), self.folder / "asked":
            self.assertEqual([row["op"] for row in Trace(path).rows], ["alloc", "free", "step"] * 3)
            on_host = Trace(path, "--trace_device", "host:0").rows
            self.assertEqual([row["op"] for row in on_host], ["alloc", "free", "step"])

    def test_a_file_of_version_2_opens_whole(self):
        """That version had every op but the step."""
        path = self.play_spike()
        old = self.folder / "old"
        old.write_bytes(b"FOREBAY\x1a\x02" + path.read_bytes()[9:])
        self.assertEqual(Trace(old).rows, Trace(path).rows)
        self.assertEqual(Trace(old).noted("overflow"), Trace(path).noted("overflow"))

    def play_spike(self):
        conf = "limit=32MiB,overflow=1GiB,record=run,flight=run,flight_events=20"
        with self.start("spike", conf) as process:
            self.assertIn("has overflowed", process.communicate(timeout=200)[1])
        self.assertEqual(process.returncode, 0)
        return self.only("run.*.trace")

    def test_overflow_is_recorded_and_reported(self):
        path = self.play_spike()
        self.command("convert", path, "-o", "converted.csv")
        for file, at_end in (path, "none"), ("converted.csv", "none"), ("asked", "26.00 MiB"):
            report = json.loads(self.command("report", file, "-o", "page.html", "--json"))
            self.assertEqual(report["own_peak_overflow_bytes"], 28 * MIB)
            self.assertIn("28.00 MiB overflowed", report["headline"])
            self.assertIn(f"{at_end} at the end", report["answers"]["overflow"]["sentences"][0])
        self.assertRegex(self.command("replay", path), "The run overflowed +28.00 MiB")

    def test_a_file_with_overflow_does_not_pass_for_version_1(self):
        path = self.play_spike()
        whole = path.read_bytes()
        self.assertEqual((whole[8], self.only("asked").read_bytes()[8]), (3, 3))
        path.write_bytes(whole[:8] + b"\x01" + whole[9:])
        self.assertIn("no record starts with it", self.replay(path).stderr)

    def test_a_replay_is_told_of_the_runs_backing_and_records_nothing(self):
        self.play("two_streams", "record=run,backing=chunks")
        path = self.only("*")
        self.assertIn("The run had backing=chunks", " ".join(Trace(path).noted("assumed")))
        env = os.environ | {"FOREBAY_CONF": f"record={self.folder}/again"}
        subprocess.run([FOREBAY, "replay", path], env=env, capture_output=True, check=True)
        self.assertEqual(self.only("*"), path)

    def test_a_missing_folder_is_named(self):
        self.assertRegex(self.play("ask", "record=gone/run", 1), "record=gone/run.*No such file")
        command = [FOREBAY, "run", "--host", "--flight", self.folder / "gone/run", "--", "true"]
        self.assertIn(
            b"gone: No such", subprocess.run(command, capture_output=True, check=False).stderr
        )

    def test_running_out_of_memory_is_on_disk_when_the_call_returns(self):
        conf = "limit=32MiB,record=run,flight=run,flight_events=100,record_stacks=on"
        self.play("run_out", conf, -signal.SIGKILL)
        whole, flight = Trace(self.only("run.*.trace")), Trace(self.only("run.*.flight"))
        self.assertEqual(len(whole.sizes), 1003)
        self.assertLess(len(flight.rows), 105)
        for trace in whole, flight:
            # The first outlasts the flight recorder's events, and the second is freed among them.
            self.assertEqual(trace.sizes[:2], [5 * MIB, 3 * MIB])
            self.assertIn("LoadWeights", " ".join(trace.stack(trace.allocs[0]["stack"])))
            self.assertEqual(trace.noted("capacity"), [str(32 * MIB)])
            self.assertRegex(trace.noted("oom")[0], f"^{60 * MIB} .*limit")

    def test_the_flight_recorder_writes_only_when_there_is_cause(self):
        self.play("ask", "flight=run")
        self.assertEqual(Trace(self.only("*")).sizes, [5 * MIB])
        self.assertEqual(self.only("*").name, "asked")


if __name__ == "__main__":
    unittest.main()
