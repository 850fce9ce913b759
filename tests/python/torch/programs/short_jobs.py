"""Runs jobs that are short of memory on a device of 4 GiB, each in a process of its own.

Importing PyTorch takes longer than any of the jobs, so this imports it once and forks for each.
A line of input is a JSON list: the job's name, its FOREBAY_CONF, and the folder to run it in. The
line of output is null if the job ran to its end, and otherwise its error.
"""

import json
import os
import sys
import traceback

import torch
import torch._dynamo  # an optimizer would import it in each process

import forebay.torch

MIB = 1 << 20


def empty(mib):
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device="cuda")


def train(*batches):
    """Each batch is a list of activations, in MiB, which are live together."""
    model = torch.nn.Linear(512, 512).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        activations = [empty(mib) for mib in batch]
        for parameter in model.parameters():
            parameter.grad = torch.empty_like(parameter)
        del activations
        optimizer.step()
        optimizer.zero_grad()


def spike():
    """One batch is long, and fails at its last request."""
    train([500, 500], [500, 500], [1500, 1500.5], [500, 500])


def too_large():
    train([500, 500], [500, 500], [2100, 2100.5], [500, 500])


def too_large_beside_a_named_pool():
    with forebay.Pool("weights", "cuda:0").use():
        _weights = empty(1200)
    spike()


def spike_in_a_limited_pool():
    _weights = empty(700)
    with forebay.Pool("activations", "cuda:0", limit="2GiB").use():
        spike()


def too_deep():
    """It fails long before its peak, so no file shows all that it needs."""
    train([500, 500], [500, 500], 20 * [300], [500, 500])


def holes():
    """4000 MiB are live at the end. In chunks, the smaller blocks leave holes that cannot join."""
    blocks = [empty(1000) for _ in range(4)]
    for index in range(4):
        blocks[index] = None
        blocks[index] = empty(600)
    empty(1600)


def beside_a_sleeping_pool(job):
    pool = forebay.Pool("weights", "cuda:0", backing="pages")
    with pool.use():
        _weights = empty(3000)
    pool.sleep(keep_contents=False)
    job()


def too_large_beside_a_sleeping_pool():
    beside_a_sleeping_pool(too_large)


def holes_beside_a_sleeping_pool():
    beside_a_sleeping_pool(holes)


def holes_in_a_named_pool():
    with forebay.Pool("activations", "cuda:0", backing="chunks").use():
        holes()


def leak():
    kept = []
    while True:
        kept.append(empty(100))
        empty(300)
        forebay.step()


def run(job, conf, folder):
    os.environ["FOREBAY_CONF"] = conf
    os.chdir(folder)
    try:
        forebay.torch.install()
        globals()[job]()
    except Exception:
        return traceback.format_exc()
    return None


for line in sys.stdin:
    if (child := os.fork()) == 0:
        print(json.dumps(run(*json.loads(line))), flush=True)
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        sys.exit(f"the job ended with the wait status {status}")
