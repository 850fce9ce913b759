"""Unchanged PyTorch on the CPU, under `forebay run`."""

import subprocess
import textwrap

import pytest

from tests.python.support import served_allocations

pytest.importorskip("torch")

TRAINING = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(2048, 512), torch.randn(2048, 512))
    batches = torch.utils.data.DataLoader(data, 512, num_workers=2, multiprocessing_context="fork")
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 512))
    for x, y in batches:
        loss = (model(x) - y).square().mean()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
        print(loss.item().hex())
"""


def test_training_with_forked_workers_gives_the_same_losses(run_python, forebay_run):
    plain = run_python(TRAINING)
    silent = run_python(TRAINING, under=forebay_run)
    assert (silent.stdout, silent.stderr) == (plain.stdout, plain.stderr)
    served = run_python(TRAINING, under=[*forebay_run, "--host", "--summary"])
    assert served.stdout == plain.stdout
    assert served_allocations(served.stderr) > 40


def test_a_recording_has_pythons_stacks_though_operators_drop_the_gil(
    run_python, forebay_run, tmp_path
):
    program = """
        import torch
        def forward(weights):
            return (weights @ weights).relu().sum()
        forward(torch.ones(700, 700, requires_grad=True)).backward()
    """
    (tmp_path / "train.py").write_text(textwrap.dedent(program), "utf-8")
    launch = "import runpy, forebay.torch; forebay.torch.install('cpu'); runpy.run_path('train.py')"
    run_python(launch, env={"FOREBAY_CONF": "record=run,record_stacks=on"})
    (path,) = tmp_path.glob("run.*.trace")
    text = subprocess.check_output([forebay_run[0], "convert", path], text=True)
    assert "train.py:4 forward\n" in text
    assert text.count(f",{700 * 700 * 4},") >= 4
