"""Takes the advice of the out-of-memory message, `report` and `tune` as it is printed.

Real PyTorch runs out of memory over the stand-in, and must run to the end once it is followed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.python.torch import stand_in

torch = pytest.importorskip("torch")
if torch.version.cuda is None:
    pytest.skip("this PyTorch was built without CUDA", allow_module_level=True)

PROGRAM = Path(__file__).parent / "programs/short_jobs.py"


@dataclass(frozen=True)
class Case:
    job: str
    conf: str
    shortfall_mib: float  # from the job's sizes; its model adds 1 MiB and 2 KiB
    options: str  # those that the message should name


CASES = [
    Case("spike", "limit=2GiB", 953.5, "limit overflow"),
    Case("spike", "limit=50%", 953.5, "limit overflow"),
    Case("spike", "headroom=2GiB", 953.5, "headroom overflow"),
    Case("spike", "reserve_fraction=0.5", 953.5, "reserve_fraction overflow"),
    Case("too_large", "", 105.5, "overflow"),
    Case("too_large", "overflow=50MiB", 55.5, "overflow"),
    Case("too_large_beside_a_named_pool", "", 105.5, "overflow"),
    Case("holes", "backing=chunks", 0, "backing"),
    Case("holes", "fit=buddy", 0, "fit"),
    Case("holes", "growth=preallocate", 0, "growth"),
]


@pytest.fixture(scope="module")
def run_job(pytestconfig, build_dir, tmp_path_factory):
    """Returns the job's error, or None if it ran to its end."""
    if pytestconfig.getoption("--gpu"):
        pytest.skip("the jobs are sized for the stand-in's 4 GiB")
    with subprocess.Popen(
        [sys.executable, PROGRAM],
        env=os.environ | stand_in.environment(build_dir, watched=False),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as jobs:

        def run(job, conf):
            folder = tmp_path_factory.mktemp(job)
            print(json.dumps([job, conf, str(folder)]), file=jobs.stdin, flush=True)
            return json.loads(jobs.stdout.readline())

        yield run


@pytest.fixture(scope="module")
def command(build_dir):
    def run(*arguments, conf=""):
        result = subprocess.run(
            [build_dir / "bin/forebay", *arguments],
            env=os.environ | {"FOREBAY_CONF": conf},
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode in {0, 1}, result.stderr
        return result

    return run


class Failure:
    """A job that has run out of memory, and what Forebay says about that."""

    def __init__(self, job, conf, run_job, command):
        self.job, self.conf, self._run_job, self._command = job, conf, run_job, command
        self._cures = set()
        self.message = run_job(job, f"{conf},flight=oom")
        assert "OutOfMemoryError" in self.message
        self.file = re.search(r"Flight file: (.*\.flight)", self.message)[1]

    def report(self, conf):
        return self._command("report", self.file, "-o", f"{self.file}.html", conf=conf).stdout

    def tune(self, conf):
        return self._command("tune", self.file, conf=conf).stdout

    def assert_cured_by(self, conf):
        if conf in self._cures:
            return
        assert self._command("config", "--capacity=4GiB", conf=conf).returncode == 0, conf
        assert self._run_job(self.job, conf) is None, conf
        self._cures.add(conf)

    def follow(self, text, conf):
        """Tries each line that the text offers, and each command. Returns the lines."""
        lines = []
        for line in re.findall(r"^ *((?:FOREBAY_CONF=|forebay tune ).*)$", text, re.MULTILINE):
            first, *rest = shlex.split(line)
            if first == "forebay":
                lines += self.follow(self._command(*rest, conf=conf).stdout, conf)
            else:
                self.assert_cured_by(first.removeprefix("FOREBAY_CONF="))
                lines.append(line)
        return lines


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case.job}-{case.conf}")
def case(request):
    return request.param


@pytest.fixture(scope="module")
def failure(case, run_job, command):
    return Failure(case.job, case.conf, run_job, command)


def test_each_setting_in_the_message_cures_the_job(case, failure):
    settings = re.findall(r"(\w+)=(\w+) (?:would|or more|keeps)", failure.message)
    assert [name for name, _ in settings] == case.options.split()
    for name, value in settings:
        failure.assert_cured_by(f"{case.conf},{name}={value}")


# The user may analyse the file in the job's own shell, or in one that has no options.
@pytest.mark.parametrize("tool", [Failure.tune, Failure.report], ids=["tune", "report"])
def test_each_line_of_the_tools_cures_the_job(case, failure, tool):
    lines = [
        line
        for conf in sorted({case.conf, ""})
        for line in failure.follow(tool(failure, conf), conf)
    ]
    assert lines


def shortfalls_in(text):
    """A message that a tool quotes must not answer for the tool."""
    own = text if "OutOfMemoryError" in text else text.replace("Shortfall: at", "")
    return set(re.findall(r"[Ss]hortfall\D{0,20}([\d.]+ [KMG]?i?B)", own))


@pytest.mark.parametrize("tool", [Failure.tune, Failure.report], ids=["tune", "report"])
def test_the_tools_give_the_shortfall_of_the_message(case, failure, tool):
    expected = {f"{case.shortfall_mib:.2f} MiB"} if case.shortfall_mib else set()
    assert shortfalls_in(failure.message) == expected
    for conf in {case.conf, ""}:
        assert shortfalls_in(tool(failure, conf)) == expected


def test_the_jobs_own_shell_does_not_count_its_bounds_twice(case, failure):
    def room(conf):
        return re.findall(r"with room for ([\d.]+ \w+)", failure.tune(conf))

    assert room(case.conf) == room("")
    assert bool(room("")) == bool(case.shortfall_mib)


def test_the_lines_allow_for_a_job_that_failed_before_its_peak(run_job, command):
    failure = Failure("too_deep", "", run_job, command)
    assert failure.follow(failure.tune(""), "")
    assert failure.follow(failure.report(""), "")


def test_the_adapter_takes_a_first_chunk_of_nearly_the_whole_device(run_job, command):
    failure = Failure("holes", "backing=chunks", run_job, command)
    (line,) = failure.follow(failure.tune(failure.conf), failure.conf)
    assert int(re.search(r"initial_gpu_memory_in_mb=(\d+)", line)[1]) > 0.95 * 4096


def test_tune_offers_no_line_where_a_named_pools_own_limit_was_in_the_way(run_job, command):
    failure = Failure("spike_in_a_limited_pool", "", run_job, command)
    text = failure.tune("")
    assert "FOREBAY_CONF" not in text
    assert "limit=3006MiB for this pool" in text
    assert shortfalls_in(text) == shortfalls_in(failure.message) == {"953.50 MiB"}
    assert shortfalls_in(failure.report("")) == {"953.50 MiB"}


def test_a_sleeping_pool_is_no_part_of_the_need(run_job, command):
    failure = Failure("too_large_beside_a_sleeping_pool", "", run_job, command)
    report = " ".join(failure.report("").split())
    assert "The job needs 4.10 GiB at once, and there is room for 4.00 GiB." in report
    for text in failure.message, report, failure.tune(""):
        assert shortfalls_in(text) == {"105.50 MiB"}


@pytest.mark.parametrize(
    ("job", "conf"),
    [("holes_beside_a_sleeping_pool", "backing=chunks"), ("holes_in_a_named_pool", "")],
)
def test_what_a_replay_cannot_repeat_gets_the_advice_of_the_message(job, conf, run_job, command):
    failure = Failure(job, conf, run_job, command)
    report, tuning = failure.report(""), failure.tune("")
    assert report.startswith("There was enough memory, but it was fragmented.")
    assert "backing=pages" in report.partition("What would help")[2]
    assert "forebay tune" not in report and "FOREBAY_CONF" not in tuning
    assert shortfalls_in(report) == shortfalls_in(tuning) == set()
    assert json.loads(command("tune", failure.file, "--json").stdout)["fits"] is None


def test_tune_says_that_room_does_not_cure_a_leak(run_job, command):
    for job, leaks in ("leak", True), ("too_large", False):
        assert ("piled up" in Failure(job, "", run_job, command).tune("")) == leaks
