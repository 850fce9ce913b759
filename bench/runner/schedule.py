"""The two ways to fill a grid: timings take turns, and counts run side by side."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from bench.runner.programs import Command, Plan, ProgramError, Timer
from bench.runner.result import Figures, Grid

Cell = tuple[str, str]  # row, column


def interleave(plan: Plan, commands: Mapping[Cell, Command]) -> dict[Cell, list[Figures]]:
    """Warms all the programs, then times one round of each in turn, over and over.

    Only one is awake at a time, and a noisy spell on the machine falls on all of them alike.
    """
    rounds: dict[Cell, list[Figures]] = {cell: [] for cell in commands}
    with ExitStack() as stack:
        timers = {cell: stack.enter_context(closing(Timer(commands[cell]))) for cell in commands}

        def each_timer(step: Callable[[Cell, Timer], None]) -> None:
            for cell in list(rounds):
                try:
                    step(cell, timers[cell])
                except ProgramError as error:  # noqa: PERF203
                    plan.report(error)
                    del rounds[cell]

        each_timer(lambda _, timer: timer.wait_until_warm())
        for _ in range(plan.rounds):
            each_timer(lambda cell, timer: rounds[cell].append(timer.time_round()))
    return rounds


def in_parallel(plan: Plan, jobs: Mapping[Cell, Callable[[], Figures]]) -> Grid:
    """Runs jobs whose answers do not depend on the machine's load."""
    grid: Grid = {row: {} for row, _ in jobs}
    pool = ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0))))  # BFC takes 4 GiB a job
    try:
        futures = {cell: pool.submit(job) for cell, job in jobs.items()}
        for (row, column), future in futures.items():
            try:
                grid[row][column] = future.result()
            except ProgramError as error:  # noqa: PERF203
                plan.report(error)
    finally:
        pool.shutdown(cancel_futures=True)
    return grid


def summarise(
    rounds: Mapping[Cell, list[Figures]], statistic: Callable[[list[float]], float]
) -> Grid:
    """Reduces each figure over the rounds that have it."""
    grid: Grid = {}
    for (row, column), samples in rounds.items():
        values = defaultdict(list)
        for sample in samples:
            for key, value in sample.items():
                values[key].append(value)
        grid.setdefault(row, {})[column] = {key: statistic(values[key]) for key in values}
    return grid
