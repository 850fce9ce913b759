"""Runs one step for each line of input, and answers with a line of JSON.

Usage: python -m bench.torch_cpu.worker WORKLOAD THREADS ALLOCATOR
"""

import json
import resource
import sys
import time

import torch

from bench.torch_cpu.workloads import WORKLOADS


def main(workload: str, threads: str, allocator: str) -> None:
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    if allocator == "forebay":
        import forebay.torch

        forebay.torch.install(device="cpu")
    step = WORKLOADS[workload]()
    for _ in sys.stdin:
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
        result = step()
        ended, after = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF)
        sample = {
            "wall": ended - started,
            "user": after.ru_utime - before.ru_utime,
            "system": after.ru_stime - before.ru_stime,
            "peak_resident_kib": after.ru_maxrss,
            "result": result,
        }
        print(json.dumps(sample), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
