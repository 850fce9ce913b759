"""The out-of-memory message says where to look next."""

import json
import re
import subprocess

import pytest

RUNS_OUT = """
    import forebay
    forebay.configure("sim", limit="64MiB")
    kept = forebay.Buffer(forebay.Pool("weights", "sim"), 48 << 20)
    assert forebay.stats("sim")["live_bytes"] == 48 << 20
    try:
        forebay.Buffer(forebay.Pool.default("sim"), 32 << 20)
    except forebay.OutOfMemoryError as error:
        print(error)
"""


@pytest.mark.parametrize(("option", "kind"), [("flight", "Flight file"), ("record", "Recording")])
def test_it_names_a_file_that_the_report_reads(run_python, forebay_run, tmp_path, option, kind):
    message = run_python(RUNS_OUT, env={"FOREBAY_CONF": f"{option}=oom"}).stdout
    (path,) = re.findall(rf"{kind}: (.*)\. `forebay report`", message)
    command = [forebay_run[0], "report", path, "--json", "-o", tmp_path / "page.html"]
    assert json.loads(subprocess.check_output(command))["cause"] == "limit"
    assert "Flight file: none" not in message


def test_it_says_how_to_get_a_file(run_python):
    assert "flight=oom in FOREBAY_CONF" in run_python(RUNS_OUT).stdout
