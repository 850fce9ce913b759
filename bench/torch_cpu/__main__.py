"""Compares Forebay with glibc and jemalloc under PyTorch on the CPU.

Each allocator has a process, and all live at once. Training needs about 4 GiB for each, so choose
few --allocators for it. Resident sizes include about 520 MiB of PyTorch itself.
"""

import argparse
import ctypes.util
import shutil
import sys

from bench.cpu_steps import measure, positive, print_table

WORKLOADS = ("resnet-inference", "resnet-training", "elementwise", "growing")

RUN = "forebay", "run", "--host", "--"
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
HUGE_PAGES_AND_NO_DECAY = "thp:always,metadata_thp:auto,dirty_decay_ms:-1,muzzy_decay_ms:-1"
# What each adds to the environment.
ALLOCATORS: dict[str, dict[str, str]] = {
    "glibc": {},
    "forebay": {},
    "forebay-run": {},  # the same program as glibc's, under the command
    "glibc-huge": {"THP_MEM_ALLOC_ENABLE": "1"},  # PyTorch's own switch for huge pages
    "jemalloc": JEMALLOC,
    "jemalloc-tuned": JEMALLOC | {"MALLOC_CONF": HUGE_PAGES_AND_NO_DECAY},
}


def command_for(allocator: str, workload: str, threads: int) -> list[str]:
    variables = [f"{name}={value}" for name, value in ALLOCATORS[allocator].items()]
    worker = sys.executable, "-m", "bench.torch_cpu.worker", workload, str(threads), allocator
    return ["env", *variables, *(RUN if allocator == "forebay-run" else ()), *worker]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.torch_cpu", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--allocators", nargs="+", choices=ALLOCATORS, default=ALLOCATORS)
    parser.add_argument("--rounds", type=positive, default=5, help="timed steps of each allocator")
    parser.add_argument("--threads", type=positive, default=1)
    arguments = parser.parse_args()

    allocators = list(dict.fromkeys(["glibc", *arguments.allocators]))
    # The loader would only warn, and glibc's figures would stand in jemalloc's rows.
    if "jemalloc" in " ".join(allocators) and not ctypes.util.find_library("jemalloc"):
        parser.error("install jemalloc (Debian: libjemalloc2), or choose other --allocators")
    if "forebay-run" in allocators and not shutil.which(RUN[0]):
        parser.error("put the forebay command in PATH, or choose other --allocators")
    for workload in arguments.workloads:
        commands = {each: command_for(each, workload, arguments.threads) for each in allocators}
        print_table(workload, measure(workload, commands, arguments.rounds))


if __name__ == "__main__":
    main()
