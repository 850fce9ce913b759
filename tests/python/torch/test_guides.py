"""Follows the PyTorch guides of docs/guides, and checks the point that each of them makes."""

import base64
import json
import os
import re
import sys
import zlib
from pathlib import Path

import pytest

from tests.project import guide
from tests.python.torch import stand_in

torch = pytest.importorskip("torch")
if torch.version.cuda is None:
    pytest.skip("this PyTorch was built without CUDA", allow_module_level=True)

GPU_MIB = 1024  # the examples suit any size, but the stand-in's zeroed tensors take real memory


@pytest.fixture
def follow(pytestconfig, build_dir, forebay_run, tmp_path):
    """Runs a guide's commands. Fails if they break a rule of the stand-in."""
    if pytestconfig.getoption("--gpu"):
        pytest.skip("the guides show the stand-in's output")
    report = tmp_path / "report"
    report.touch()  # forked workers, as share.py has, end without writing to it
    folders = Path(sys.executable).parent, forebay_run[0].parent, os.environ["PATH"]
    variables = stand_in.environment(build_dir, watched=False) | {
        "PATH": os.pathsep.join(map(str, folders)),
        "FOREBAY_STAND_IN_GIB": str(GPU_MIB // 1024),
        "FOREBAY_STAND_IN_SHARED": str(tmp_path / "gpus"),
        "FOREBAY_STAND_IN_REPORT": str(report),
    }
    yield lambda name: guide.follow(name, tmp_path / "guides", variables)
    assert "refusal" not in report.read_text()


def ran_out(result):
    return result.returncode != 0 and "torch.OutOfMemoryError" in result.stdout


def numbers(pattern, result):
    return [float(each) for each in re.findall(pattern, result.stdout)]


def page_data(path):
    packed = re.search(r'id="data">([^<]*)', path.read_text("utf-8"))[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def test_a_fragmented_job_fits_only_with_forebay(follow):
    without, with_forebay, too_large = follow("fit")
    assert ran_out(without) and "Forebay" not in without.stdout
    assert with_forebay.returncode == 0
    assert numbers(r"needs (\d+)%", with_forebay) == [70, 80, 90]
    assert ran_out(too_large)
    [shortfall] = numbers(r"Shortfall: at least ([\d.]+) MiB", too_large)
    assert 0.05 < shortfall / GPU_MIB < 0.15  # the batch needs a tenth too much


def test_a_spike_is_survived_only_with_overflow(follow):
    without, with_overflow = follow("spike")
    assert ran_out(without)
    assert with_overflow.returncode == 0
    assert numbers(r"(\d+) MiB on the host", with_overflow) == [0, 0, 0]
    before, during, after = numbers(r"(\d+) MiB at the peak", with_overflow)
    assert before == 0 and after == during
    assert 0.05 < during / GPU_MIB < 0.15  # only what is missing overflows


def test_two_jobs_take_turns_only_if_they_yield(follow):
    without, yielding = follow("share")
    assert ran_out(without) and "the second job trained" not in without.stdout
    assert yielding.returncode == 0
    assert len(re.findall(r"none +[\d.]+[MG] +[\d.]+[MG] yes", yielding.stdout)) == 2


def test_the_trainer_fits_only_while_the_server_sleeps(follow):
    [result] = follow("serve")
    assert result.returncode == 0
    awake, asleep, awake_again = numbers(r"holds (\d+) MiB", result)
    assert awake > GPU_MIB / 2 and asleep == 0 and awake_again == awake
    assert re.findall(r"the trainer (ran out|took)", result.stdout) == ["ran out", "took"]
    assert result.stdout.count(": True") == 2


def test_the_report_leads_to_the_leak(follow, tmp_path):
    leaking, report, fixed = follow("leak")
    assert ran_out(leaking)
    assert report.returncode == 0 and report.stdout.startswith("A leak")
    lines = (guide.EXAMPLES / "leak.py").read_text().splitlines()
    [culprit] = [i for i, line in enumerate(lines, 1) if "validation_loss = " in line]
    site = page_data(tmp_path / "guides/leak.html")["at_failure"]["sites"][0]
    assert site["name"] in report.stdout
    assert any(f"leak.py:{culprit} " in frame for frame in site["stacks"][0]["frames"])
    assert fixed.returncode == 0
