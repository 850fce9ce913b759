"""Jobs that run out of memory, each for a cause that is known by construction.

Usage: failures.py FOLDER [JOB...]. They are sized for a GPU of 1 GiB. Most run twice. On PyTorch's
own allocator a job leaves JOB.torch.pickle, and on Forebay JOB.PID.flight and JOB.forebay.pickle.
"""

import collections
import ctypes
import dataclasses
import importlib
import itertools
import multiprocessing
import os
import random
import sys
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import forebay.torch

MIB = 1 << 20
WIDTH = 256
JOBS = {}


@dataclasses.dataclass
class Job:
    """A decorator that enters its function in JOBS, with the verdict that is right for it."""

    cause: str
    pattern: str | None = None
    limit: float = 1  # the share of the GPU that the allocator may use
    events: int | None = None  # the files keep only so many of the last
    has_loop: bool = False  # the files have enough steps to show its period
    allocators: tuple[str, ...] = ("torch", "forebay")

    def __call__(self, function):
        self.run = function
        JOBS[function.__name__] = self


def on_forebay():
    return "FOREBAY_CONF" in os.environ


def empty(size):
    return torch.empty(int(size), dtype=torch.uint8, device="cuda")


def batch(mib):
    return torch.empty(int(mib * MIB) // (4 * WIDTH), WIDTH, device="cuda")


def network(layers=6):
    parts = (part for _ in range(layers) for part in (nn.Linear(WIDTH, WIDTH), nn.GELU()))
    with torch.device("cuda"):
        return nn.Sequential(*parts)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class Block(nn.Module):
    """Allocates much as a transformer's layer does."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)
        self.first_norm, self.second_norm = Norm(), Norm()

    def forward(self, x):
        q, k, v = self.qkv(self.first_norm(x)).chunk(3, -1)
        x = x + self.out((q * k).softmax(-1) * v)
        return x + self.down(nn.functional.gelu(self.up(self.second_norm(x))))


def transformer(layers):
    with torch.device("cuda"):
        return nn.Sequential(*(Block() for _ in range(layers)))


def take_outside_the_allocator(size):
    torch.cuda.init()
    pointer = ctypes.c_void_p()
    assert ctypes.CDLL(None).cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)) == 0


def training(batch_mib=lambda step: 2, *, layers=6, model=None):
    """Yields after each step. A step needs some fifteen times its batch."""
    model = model or network(layers)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in itertools.count():
        loss = model(batch(batch_mib(step))).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield step


def inference(batch_mib=lambda step: 2, *, layers=6, model=None):
    """Yields each output. With no optimizer, nothing marks the steps."""
    model = model or network(layers)
    for step in itertools.count():
        with torch.no_grad():
            output = model(batch(batch_mib(step)))
        yield output


def repeat(count, steps):
    for _ in itertools.islice(steps, count):
        pass


def leak(steps, size):
    kept = []
    for _ in steps:
        kept.append(empty(size()))  # noqa: PERF401


@Job("growth", "leak", has_loop=True)
def large_leak():
    leak(training(), lambda: 100 * MIB)


@Job("growth", "leak")
def leak_that_ends_the_job_in_three_steps():
    leak(training(), lambda: 400 * MIB)


@Job("growth", "leak", events=4000, has_loop=True)
def tiny_leak_of_which_only_the_end_is_kept():
    ballast = empty(800 * MIB)
    leak(training(layers=2), lambda: MIB // 2)
    del ballast


@Job("growth", "leak", events=500)
def leak_of_which_only_two_steps_are_kept():
    leak(training(), lambda: 16 * MIB)


@Job("growth", "leak", has_loop=True)
def leak_of_noisy_sizes_among_noisy_batches():
    leak(training(lambda _: random.uniform(1, 6)), lambda: random.uniform(1, 24) * MIB)


@Job("growth", "leak")
def leak_with_no_optimizer():
    list(inference(lambda _: 12))


@Job("growth", "leak", limit=0.5, has_loop=True)
def leak_under_a_limit():
    leak(training(), lambda: 12 * MIB)


@Job("growth", "leak")
def losses_kept_with_their_graphs():
    model, total = transformer(3), 0
    while True:
        total = total + model(batch(1)).sum()


@Job("growth", "leak")
def validation_outputs_pile_up_after_training():
    model = transformer(4)
    repeat(6, training(lambda _: 1, model=model))
    list(inference(lambda _: 8, model=model))


@Job("growth", "leak")
def server_with_irregular_requests_leaks():
    model, kept = transformer(2), []
    with torch.no_grad():
        while True:
            x = batch(random.uniform(0.5, 4))
            for _ in range(random.randint(1, 4)):
                x = model(x)
            if random.random() < 0.6:
                kept.append(empty(random.uniform(5, 30) * MIB))


@Job("growth", "leak", events=3000)
def tail_of_noisy_leak_without_optimizer():
    leak(inference(lambda _: random.uniform(1, 4)), lambda: random.uniform(0.5, 3) * MIB)


@Job("growth", "leak")
def leak_once_an_epoch():
    kept = []
    for step in training(layers=2):
        if step % 15 == 14:
            kept.append(empty(150 * MIB))  # noqa: PERF401


@Job("growth", "leak")
def gan_with_two_optimizers_leaks():
    steps = zip(training(layers=3), training(lambda _: 5, layers=4), strict=True)
    leak(steps, lambda: 20 * MIB)


@Job("growth", "leak")
def leak_beside_noisy_prefetch_queue():
    queue, kept = collections.deque(maxlen=4), []
    for _ in training(layers=2):
        queue.append(empty(random.uniform(5, 60) * MIB))
        kept.append(empty(4 * MIB))


@Job("growth", "leak")
def bare_loop_with_no_model():
    kept = []
    while True:
        scratch = empty(64 * MIB)
        kept.append(empty(5 * MIB))
        del scratch


@Job("growth", "leak")
def outputs_of_a_single_weight_pile_up():
    # Each product may also take a workspace. Outputs as small as that would leave half of what is
    # freed, as weights do that are converted while they load.
    weight, kept = torch.empty(2048, 2048, device="cuda"), []
    while True:
        kept.append(torch.empty(16384, 2048, device="cuda") @ weight)


@Job("growth", "leak")
def leak_that_frees_nothing():
    model = network()
    leak(itertools.count(), lambda: 3 * MIB)
    del model


@Job("growth", "leak", allocators=("forebay",))
def leak_in_a_named_pool_with_its_own_limit():
    pool, kept = forebay.Pool("features", "cuda:0", limit="100MiB"), []
    for _ in training(lambda _: 32, layers=2):
        with pool.use():
            kept.append(empty(6 * MIB))


@Job("growth", "larger_steps")
def buckets_sorted_by_length():
    repeat(99, training(lambda step: 13 * (1 + step // 6)))


@Job("growth", "larger_steps", has_loop=True)
def growing_sequence():
    repeat(1000, training(lambda step: 4 + 3 * step))


@Job("growth", "larger_steps")
def growing_kv_cache():
    cache = [batch(1) for _ in range(8)]
    for output in inference():
        for layer, keys in enumerate(cache):
            cache[layer] = torch.cat([keys, output])


@Job("growth", "larger_steps")
def generation_without_cache():
    repeat(999, inference(lambda step: 2 + step, model=transformer(2)))


@Job("live_data")
def batch_too_large_in_the_first_step():
    repeat(1, training(lambda _: 24, layers=32))


@Job("live_data")
def model_too_large_to_load():
    nn.Sequential(*(nn.Linear(4096, 4096, device="cuda") for _ in range(32)))


@Job("live_data")
def deep_transformer_first_forward():
    repeat(1, training(lambda _: 4, model=transformer(24)))


@Job("live_data")
def checkpointed_first_forward():
    x = batch(20).requires_grad_()
    for block in transformer(48):
        x = checkpoint(block, x, use_reentrant=False)


@Job("live_data")
def prefill_with_kv_cache():
    x, cache = batch(20), []
    with torch.no_grad():
        for block in transformer(24):
            x = block(x)
            cache.append((x.clone(), x.clone()))


@Job("live_data")
def loading_with_conversion():
    weights = [empty(100 * MIB)]
    weights += [torch.empty(8 * MIB, device="cuda").half() for _ in range(100)]


@Job("live_data")
def second_step_meets_adam_state():
    with torch.device("cuda"):
        model = nn.Sequential(
            nn.Linear(WIDTH, 2048),
            *(nn.Sequential(nn.Linear(2048, 2048), nn.GELU()) for _ in range(9)),
        )
    repeat(3, training(lambda _: 3.75, model=model))


@Job("live_data", "spike")
def second_step_is_longer():
    repeat(3, training(lambda step: 100 if step else 10))


@Job("live_data", "spike")
def long_prompt_without_optimizer():
    repeat(
        40,
        inference(lambda step: 150 if step == 30 else random.uniform(1, 10), model=transformer(3)),
    )


@Job("live_data", "spike")
def spike_after_a_bounded_cache_filled():
    recent = collections.deque(maxlen=10)
    for _ in training(lambda step: 70 if step == 50 else 2):
        recent.append(empty(random.uniform(20, 40) * MIB))


@Job("live_data", "spike", has_loop=True)
def one_long_batch():
    repeat(30, training(lambda step: 120 if step == 20 else random.uniform(2, 12)))


@Job("live_data", "spike", has_loop=True)
def evaluation_with_gradients_on_after_a_harmless_leak():
    model = network(layers=16)
    losses = [empty(4096) for _ in itertools.islice(training(model=model), 12)]
    losses.append(model(batch(60)))


@Job("live_data", "spike")
def backbone_is_unfrozen():
    with torch.device("cuda"):
        parts = (part for _ in range(12) for part in (nn.Linear(2048, 2048), nn.ReLU()))
        model = nn.Sequential(*parts)
    model[:-2].requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(10):
        if step == 6:
            model.requires_grad_(True)
        model(torch.empty(4096, 2048, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


@Job("live_data", "spike")
def long_batch_fails_on_its_first_large_blocks():
    for step in training(layers=2):
        long = step == 10
        activations = [empty(4 * MIB) for _ in range(150 if long else 50)]
        del activations[::8]
        logits = [empty((220 if long else 70) * MIB) for _ in range(3)]
        del activations, logits


@Job("live_data", "one_request")
def one_huge_request():
    steps = training()
    repeat(8, steps)
    empty(64 << 30)


@Job("live_data", "one_request")
def the_very_first_request():
    empty(64 << 30)


@Job("fragmentation")
def fragmentation():
    blocks = [empty(MIB) for _ in range(960)]
    del blocks[::2]
    empty(200 * MIB)


@Job("fragmentation")
def holes_after_steady_training():
    steps = training(layers=2)
    repeat(10, steps)
    blocks = [empty(MIB) for _ in range(900)]
    blocks = blocks[::2]
    empty(300 * MIB)


@Job("fragmentation", allocators=("torch",))
def a_full_cache_pins_the_segments_of_a_steady_loop():
    recent = collections.deque(maxlen=32)
    for _ in itertools.islice(training(lambda _: random.uniform(4, 64), layers=3), 500):
        recent.append(empty(random.uniform(2, 18) * MIB))


@Job("outside")
def a_neighbour_arrives_mid_run():
    for step in training(lambda _: 20):
        if step == 8:
            torch.cuda.empty_cache()
            take_outside_the_allocator(800 * MIB)


@Job("outside")
def memory_held_by_others():
    take_outside_the_allocator(700 * MIB)
    repeat(3, training(lambda _: 32))


@Job("limit", limit=0.25)
def limit():
    repeat(3, training(lambda _: 32))


@Job("live_data")
def weights_in_a_named_pool():
    pool = forebay.Pool("weights", "cuda:0") if on_forebay() else torch.cuda.MemPool()
    with pool.use() if on_forebay() else torch.cuda.use_mem_pool(pool):
        weights = [empty(100 * MIB) for _ in range(8)]
    repeat(3, training(lambda _: 32))
    del weights


@Job("pools")
def memory_idle_in_a_graphs_pool():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        empty(700 * MIB).zero_()
    repeat(3, training(lambda _: 32))


@Job("growth", "leak", has_loop=True)
def leak_on_the_second_device():
    bystander = empty(300 * MIB)
    with torch.cuda.device(1):
        leak(training(), lambda: 50 * MIB)
    del bystander


def fail(name, allocator, folder):
    job = JOBS[name]
    random.seed(name)
    if allocator == "forebay":
        options = [f"flight={folder / name}"]
        options += [f"flight_events={job.events}"] if job.events else []
        options += [f"limit={int(job.limit * 1024)}MiB"] if job.limit < 1 else []
        os.environ["FOREBAY_CONF"] = ",".join(options)
        forebay.torch.install()
    elif job.limit < 1:
        torch.cuda.set_per_process_memory_fraction(job.limit)
    # A snapshot has three events for each block, where a flight file has two.
    entries = job.events * 3 // 2 if job.events else sys.maxsize
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=entries)
    try:
        job.run()
    except torch.OutOfMemoryError:
        torch.cuda.memory._dump_snapshot(folder / f"{name}.{allocator}.pickle")
    else:
        raise AssertionError(f"{name} did not run out of memory")


def main(folder, *names):
    """Forks for each run, since a process has one allocator and PyTorch is slow to import."""
    os.environ["FOREBAY_STAND_IN_GIB"] = "1"  # on a larger one, a job may fill the host first
    importlib.import_module("torch._dynamo")  # or each run's optimizer would
    for name in names or JOBS:
        for allocator in JOBS[name].allocators:
            child = multiprocessing.get_context("fork").Process(
                target=fail, args=(name, allocator, Path(folder)), name=f"{name} on {allocator}"
            )
            child.start()
            child.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
