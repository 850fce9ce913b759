"""`forebay report` on real PyTorch's failures, whose causes programs/failures.py builds in."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.python.torch import stand_in

torch = pytest.importorskip("torch")
if torch.version.cuda is None:
    pytest.skip("this PyTorch was built without CUDA", allow_module_level=True)

from tests.python.torch.programs import failures  # noqa: E402


@pytest.fixture(scope="module")
def folder(pytestconfig, build_dir, tmp_path_factory):
    """Has the files that every job left."""
    if pytestconfig.getoption("--gpu"):
        pytest.skip("the jobs are sized for the stand-in")
    path = tmp_path_factory.mktemp("failures")
    variables = stand_in.environment(build_dir, watched=False)
    command = [sys.executable, Path(failures.__file__), path]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=1800)
    return path


@pytest.fixture
def forebay(build_dir, tmp_path):
    def run(*arguments):
        command = [build_dir / "bin/forebay", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    return run


@pytest.fixture
def report(forebay):
    return lambda *arguments: json.loads(forebay("report", *arguments, "-o", "page", "--json"))


@pytest.mark.parametrize("name", failures.JOBS)
def test_the_verdict_is_right_from_every_file(name, folder, report):
    job = failures.JOBS[name]
    # A snapshot does not give the device's size, so it cannot show what others held.
    size = ["--device_size=1GiB"] if job.cause == "outside" else []
    found = {each: report(folder / f"{name}.{each}.pickle", *size) for each in job.allocators}
    if "forebay" in job.allocators:
        (flight,) = folder.glob(f"{name}.*.flight")
        found["flight"] = report(flight)
    verdicts = {file: (each["cause"], each["pattern"]) for file, each in found.items()}
    assert verdicts == dict.fromkeys(found, (job.cause, job.pattern))
    for each in found.values():
        assert ("leak" in each["headline"]) == (job.pattern == "leak")
    if "flight" not in found:
        return

    answers = found["flight"]["answers"]
    assert "would fit" not in json.dumps(answers)
    message, why = answers["why"]["verbatim"], " ".join(answers["why"]["sentences"])
    if found["flight"]["shortfall_bytes"]:
        shortfall = message.partition("Shortfall: ")[2].partition(". ")[0]
        assert f"The shortfall is {shortfall}," in why
    else:
        assert "Shortfall" not in message


@pytest.mark.parametrize("name", [name for name, job in failures.JOBS.items() if job.has_loop])
def test_it_is_the_same_without_the_marks_of_steps(name, folder, forebay, report, tmp_path):
    job = failures.JOBS[name]
    for file in *folder.glob(f"{name}.*.flight"), folder / f"{name}.torch.pickle":
        rows = forebay("convert", file).splitlines(keepends=True)
        (tmp_path / "csv").write_bytes(b"".join(r for r in rows if not r.startswith(b"step,")))
        found = report("csv")
        assert (found["steps"], found["cause"], found["pattern"]) == (0, job.cause, job.pattern)


def test_a_leak_is_traced_to_its_line(folder, report):
    answers = report(folder / "large_leak.torch.pickle")["answers"]
    assert "100.00 MiB a step" in answers["why"]["sentences"][0]
    assert "failures.py" in answers["help"]["sentences"][0]


def test_the_device_that_failed_leads_and_the_other_is_shown(folder, report):
    files = list(folder.glob("leak_on_the_second_device.*"))
    assert len(files) == 3
    for file in files:
        failed, other = report(file)["devices"]
        assert (failed["device"][-1], other["device"][-1]) == ("1", "0")
        assert (other["peak_live_bytes"], other["failed_request_bytes"]) == (300 << 20, None)
