"""What the commands say of overflow to host memory."""

import json
import subprocess
import unittest

from cli_test import COMMAND, HEADER, MIB, ROOT, CommandTest, run
from report_test import ReportTest
from torch_job import TorchJob

DEVICE = "--capacity=100MiB"
HOST_OPTIONS = [(["--overflow=1GiB"], ""), ([], "overflow=1GiB"), (["--place=host"], "")]
HOST_OPTIONS += [([], "place=host")]


def steps(*sizes):
    """40 MiB stay, and each step takes so many MiB more. Its work is complete at its end."""
    rows = [f"alloc,weights,{40 * MIB},0"]
    for size in sizes:
        rows += [f"alloc,a,{size * MIB},0", "free,a,,", "sync,,,", "alloc,b,1,0", "free,b,,"]
        rows += ["step,,,"]
    return (HEADER + "\n".join(rows) + "\n").encode()


SPIKE = steps(100, 40, 40, 40, 40, 40)


def failed_job(goes_on=False):
    """500 MiB are live on a device of 600 when 300 more are refused."""
    job = TorchJob(reserved=500)
    job.alloc(0, 500)
    job.fail(300, device_free=100)
    if goes_on:
        job.free(0)
        job.alloc(0, 100)
    return job.snapshot()


def paste(line, *arguments):
    """The JSON of the command, with the line before it in a shell."""
    words = ["sh", "-c", f'{line} "$@" --json', "sh", COMMAND, *arguments]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


class OverflowReplay(CommandTest):  # label: unthreaded
    def replay(self, content, *flags, status=0):
        report = self.report("replay", self.write("trace", content), DEVICE, *flags, status=status)
        return report["peak_overflow_bytes"] / MIB, report["steady_overflow_bytes"] / MIB

    def test_the_steady_state_has_a_peak_of_its_own(self):
        self.assertEqual(self.replay(SPIKE, "--overflow=1GiB", "--check"), (40, 0))
        self.assertEqual(self.replay(steps(100, 40, 40, 40, 80, 40), "--overflow=1GiB"), (40, 20))
        self.assertEqual(self.replay(steps(80, 40, 40, 40, 100, 40), "--overflow=1GiB"), (40, 40))

    def test_a_replay_that_fails_early_has_no_steady_state(self):
        rows = f"alloc,a,{120 * MIB},0\nalloc,b,{100 * MIB},0\n" + 3 * "step,,,\n"
        self.assertEqual(self.replay((HEADER + rows).encode(), "--overflow=30M", status=1), (20, 0))
        self.assertEqual(self.replay(SPIKE, status=1), (0, 0))

    def test_the_text_has_both_figures_if_there_may_be_overflow(self):
        trace = self.write("trace", SPIKE)
        text = " ".join(run("replay", trace, DEVICE, conf="overflow=1GiB").stdout.split())
        self.assertRegex(text, "Peak overflow 40.00 MiB .* Steady overflow 0 B")
        self.assertNotIn("Peak overflow", run("replay", trace).stdout)

    def test_the_smallest_device_is_that_without_the_host(self):
        trace = self.write("trace", SPIKE)
        plain = self.report("fit", trace)
        self.assertEqual(plain.pop("ignored_options"), [])
        for flags, conf in HOST_OPTIONS:
            report = self.report("fit", trace, *flags, conf=conf)
            (ignored,) = report.pop("ignored_options")
            self.assertEqual(report, plain)
            self.assertIn(f"leave out {ignored}", run("fit", trace, *flags, conf=conf).stdout)


class OverflowTune(CommandTest):  # label: unthreaded
    def test_the_line_has_just_enough_and_can_be_pasted(self):
        trace = self.write("trace", SPIKE)
        result = run("tune", trace, DEVICE, conf="Headroom = 2 m,overflow=2MiB,place=host")
        self.assertEqual((result.returncode, result.stderr), (1, ""))
        self.assertNotIn("lower bound", result.stdout)
        line = result.stdout.splitlines()[-1]
        self.assertEqual(line, "FOREBAY_CONF='headroom=2 m,overflow=42MiB'")
        self.assertEqual(paste(line, "replay", trace, DEVICE)["peak_overflow_bytes"], 42 * MIB)
        self.report("replay", trace, DEVICE, conf="headroom=2m,overflow=40MiB", status=1)

    def test_a_file_that_ends_at_its_failure_gives_a_lower_bound(self):
        trace = self.write("trace", failed_job())
        self.assertEqual(
            self.report("tune", trace, status=1)["needed_overflow"],
            {"bytes": 200 * MIB, "conf": "overflow=1000MiB", "is_lower_bound": True},
        )
        self.assertIn("lower bound", run("tune", trace).stdout)

    def test_there_is_no_line_where_overflow_is_not_needed_or_cannot_be_had(self):
        trace = self.write("trace", SPIKE)
        self.assertIsNone(self.report("tune", trace)["needed_overflow"])
        for flag in "--backing=chunks", "--no_virtual_memory":
            self.assertIsNone(self.report("tune", trace, DEVICE, flag, status=1)["needed_overflow"])
        for memory in "host:0", "cuda:0 pinned":
            notes = f"# forebay-trace version=1\n{HEADER}#@ device {memory}\n"
            trace = self.write("trace", SPIKE.replace(HEADER.encode(), notes.encode()))
            self.assertIsNone(self.report("tune", trace, DEVICE, status=1)["needed_overflow"])

    def test_trials_keep_to_the_device_and_to_what_the_line_allows(self):
        trace = self.write("trace", SPIKE)
        plain = self.report("tune", trace, "--backing=pages")
        for flags, conf in HOST_OPTIONS:
            report = self.report("tune", trace, *flags, conf=conf)
            self.assertEqual(report["trials"], plain["trials"])
            self.assertEqual(report["best"] | {"conf": ""}, plain["best"] | {"conf": ""})
            self.assertIn(report["ignored_options"][0], report["best"]["conf"])
            tight = self.report("tune", trace, DEVICE, *flags, conf=conf, status=1)
            self.assertGreaterEqual(tight["smallest_capacity_bytes"], 140 * MIB)
        self.assert_refused(["tune", trace, "--fit=buddy"], "conflicts", conf="overflow=1GiB")


class OverflowReport(ReportTest):  # label: unthreaded
    def test_the_line_saves_the_job_when_it_is_pasted(self):
        data = self.look(failed_job())
        self.assertEqual(data["needed_overflow"]["bytes"], 200 * MIB)
        self.assert_says(data, "overflow", "lower bound")
        line = data["answers"]["overflow"]["verbatim"]
        arguments = "report", self.folder / "trace", "-o", self.page
        saved = paste(line, *arguments)
        self.assertEqual((saved["completed"], saved["peak_overflow_bytes"]), (True, 200 * MIB))
        self.assertIsNone(saved["needed_overflow"])
        result = run(*arguments)
        self.assertIn(f"\n    {line}\n", result.stdout)
        self.assertEqual(result.stderr, "")

    def test_a_job_that_went_on_has_no_lower_bound(self):
        for data in self.look(failed_job(goes_on=True)), self.look(SPIKE, DEVICE):
            self.assertFalse(data["needed_overflow"]["is_lower_bound"])
            self.assert_says(data, "overflow", "the replay completes")

    def test_a_replay_that_overflows_does_not_pass_for_one_that_fits(self):
        data = self.look(SPIKE, DEVICE, "--overflow=1GiB")
        self.assertEqual((data["cause"], data["completed"]), ("live_data", True))
        self.assertRegex(data["answers"]["fit"]["sentences"][0], "^Only with overflow.*40.00 MiB")
        overflow = data["timeline"]["overflow"]
        self.assertEqual((overflow[:3], overflow[-1]), ([0, 0, 40 * MIB], 0))

    def test_without_overflow_nothing_is_said_of_it(self):
        for flags in [], ["--overflow=1GiB"]:
            data = self.look(SPIKE, *flags)
            self.assertNotIn("overflow", data["answers"])
            self.assertEqual(
                {*data["timeline"]["overflow"], *data["timeline"]["own_overflow"]}, {None}
            )

    def test_the_replay_is_on_the_device_whatever_the_place(self):
        data = self.look(SPIKE, DEVICE, "--place=host")
        self.assertEqual(
            (data["completed"], data["needed_overflow"]["conf"]), (False, "overflow=40MiB")
        )
        self.assertIn("leaves out place=host", " ".join(data["assumptions"]))

    def test_the_manual_names_every_key(self):
        summary = self.report("report", self.write("trace", SPIKE), DEVICE, "-o", self.page)
        manual = (ROOT / "docs" / "report.md").read_text()
        keys = {*summary, *summary["answers"], *summary["needed_overflow"]}
        self.assertEqual([key for key in keys if f"`{key}`" not in manual], [])


if __name__ == "__main__":
    unittest.main()
