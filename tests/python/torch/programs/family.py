"""Starts workers in each way that Python has. Each says who served its tensor."""

import multiprocessing
import subprocess
import sys

import torch


def report(name):
    tensor = torch.empty(12345, dtype=torch.uint8)
    forebay = sys.modules.get("forebay")
    served = forebay and forebay.stats("host")["requested_bytes"] == tensor.nbytes
    print(name, "forebay" if served else "malloc", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        report(sys.argv[1])
        sys.exit()
    report("main")
    for method in "fork", "spawn", "forkserver":
        multiprocessing.set_start_method(method, force=True)
        worker = multiprocessing.Process(target=report, args=[method])
        worker.start()
        worker.join()
    subprocess.run([sys.executable, __file__, "subprocess"], cwd="/", check=True)
