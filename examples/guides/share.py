"""Two processes take turns on one GPU, and each needs most of it. See docs/guides/share.md.

Usage: python share.py [COMMAND...]    the command runs at the end, while both jobs are alive
"""

import functools
import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import torch
import toy

own_model = functools.cache(toy.make_model)  # each process makes its own


def measure() -> int:
    return toy.tokens_that_fill_the_gpu(own_model())


def train(tokens: int) -> None:
    toy.loss_on_batch(own_model(), tokens).backward()
    torch.cuda.synchronize()


fork = multiprocessing.get_context("fork")  # safe, since this process never starts CUDA
with ProcessPoolExecutor(1, fork) as first, ProcessPoolExecutor(1, fork) as second:
    jobs = {"first": first, "second": second}
    full = min(job.submit(measure).result() for job in jobs.values())

    for name in ("first", "second", "first", "second"):
        jobs[name].submit(train, tokens=full * 70 // 100).result()
        print(f"the {name} job trained on a batch that needs 70% of the GPU", flush=True)

    if command := sys.argv[1:]:
        subprocess.run(command, check=True)
