"""An unchanged program with a model from the hub, with and without Forebay."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="transformers is missing")

PROGRAM = Path(__file__).parent / "programs/fine_tune.py"
FOREBAY = ["-m", "forebay", "--device", "cpu"]
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


def fine_tune(folder, launchers):
    folder.mkdir()
    subprocess.run(
        [sys.executable, *launchers, PROGRAM, folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=1200,
        check=True,
    )
    return [json.loads(file.read_text()) for file in sorted(folder.iterdir())]


@pytest.mark.parametrize("ranks", [1, 2])
def test_training_and_generating_give_the_same_bits(tmp_path, ranks):
    torchrun = [*TORCHRUN, f"--nproc-per-node={ranks}"] if ranks > 1 else []
    plain = fine_tune(tmp_path / "plain", torchrun)
    served = fine_tune(tmp_path / "served", FOREBAY + torchrun)

    assert len(served) == ranks
    assert [rank["bits"] for rank in served] == [rank["bits"] for rank in plain]
    assert len({rank["bits"]["weights"] for rank in served}) == 1
    assert all(all(rank["allocations"]) for rank in served)
    assert not any(any(rank["allocations"]) for rank in plain)
