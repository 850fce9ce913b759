"""Unchanged PyTorch on the CPU, under `forebay run`."""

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
