"""Trains a transformer on changing sequence lengths, with Forebay and with PyTorch's two modes.

It prints each one's step time and smallest memory limit, and fails unless the losses are the same.
"""

import argparse
import gc
import multiprocessing
import os
import random
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch

MIB = 1 << 20
STEPS = 24
MODES = {"PyTorch": "", "PyTorch, expandable segments": "expandable_segments:True", "Forebay": ""}


class Result(NamedTuple):
    losses: list[float]
    step_ms: float
    peak_live: int
    peak_reserved: int
    smallest_limit: int
    step_ms_there: float


def train(width: int) -> tuple[list[float], float]:
    """The losses, and the mean time of a step after the first."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, width // 128)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    lengths = random.Random(0)
    losses, times = [], []
    for _ in range(STEPS):
        started = time.perf_counter()
        batch = torch.randn(8, lengths.randint(width // 8, width), width, device="cuda")
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            loss = (model(batch) - batch.roll(1, 1)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        times.append(time.perf_counter() - started)
    return losses, 1000 * statistics.mean(times[1:])


def step_ms_under(limit: int, width: int) -> float | None:
    """None if it runs out of memory."""
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        return train(width)[1]
    except torch.OutOfMemoryError:
        return None


def measure(mode: str, width: int) -> Result:
    if mode == "Forebay":
        import forebay.torch

        forebay.torch.install()
    torch.use_deterministic_algorithms(True)
    losses, step_ms = train(width)
    live, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()

    fails, runs, step_ms_there = live, reserved, step_ms
    while runs - fails > max(2 * MIB, live // 500):
        limit = (fails + runs) // 2
        if (found := step_ms_under(limit, width)) is None:
            fails = limit
        else:
            runs, step_ms_there = limit, found
    return Result(losses, step_ms, live, reserved, runs, step_ms_there)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=1024, help="a multiple of 128")
    width = parser.parse_args().width
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # for the same bits each time

    print("| | Step, ms | Peak live, MiB | Peak reserved | Smallest limit | Step there, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    losses = {}
    for mode, conf in MODES.items():
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = conf
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = process.submit(measure, mode, width).result()
        sizes = (result.peak_live, result.peak_reserved, result.smallest_limit)
        cells = " | ".join(f"{size // MIB:,}" for size in sizes)
        print(
            f"| {mode} | {result.step_ms:.1f} | {cells} | {result.step_ms_there:.1f} |", flush=True
        )
        losses[mode] = result.losses
    if len(set(losses["PyTorch"])) == 1:
        sys.exit("The loss never changes, so no kernel ran, and the losses show nothing.")
    if any(each != losses["PyTorch"] for each in losses.values()):
        sys.exit(f"The losses differ: {losses}")
    print(f"All {STEPS} losses are the same, to the bit.")


if __name__ == "__main__":
    main()
