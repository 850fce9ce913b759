"""Steps in a recording of the real PyTorch. Each test has a process of its own."""

import csv
import subprocess
import tempfile
from pathlib import Path

import pytest

import forebay
import forebay.torch
from forebay._native import LIBRARY_PATH
from tests.python.torch.forking import forked

torch = pytest.importorskip("torch")

COMMAND = LIBRARY_PATH.parents[1] / "bin/forebay"


def start():
    forebay.configure("host", flight=f"{tempfile.gettempdir()}/never-written")
    forebay.torch.install(device="cpu")


def optimizer():
    weight = torch.ones(100, requires_grad=True)
    weight.grad = torch.ones(100)
    return torch.optim.SGD([weight])


def run(*optimizers):
    for each in optimizers:
        torch.empty(1000)
        each.step()


def count_steps():
    with tempfile.TemporaryDirectory() as folder:
        forebay.dump_flight(path := Path(folder, "flight"))
        text = subprocess.check_output([COMMAND, "convert", path], text=True)
    rows = csv.DictReader(line for line in text.splitlines() if not line.startswith("#"))
    return sum(row["op"] == "step" for row in rows)


@forked
def test_one_optimizer_of_several_marks_the_steps():
    start()
    first, second = optimizer(), optimizer()
    run(*[first, second] * 4)
    assert count_steps() == 4
    run(*[second] * 3)  # the first has stopped
    assert count_steps() == 7


@forked
def test_a_program_that_marks_its_own_steps_gets_no_others():
    start()
    sgd = optimizer()
    for _ in range(3):
        torch.empty(1000)
        forebay.step()
        run(sgd, sgd)
    assert count_steps() == 3


@forked
def test_a_compiled_step_has_no_more_graph_breaks_than_before():
    def count_breaks():
        sgd = optimizer()
        return torch._dynamo.explain(lambda: sgd.step())().graph_break_count

    before = count_breaks()
    start()
    assert count_breaks() == before
