#!/usr/bin/env python3
"""Measures `forebay report` on a million events. Usage: report_page.py FOREBAY [TRACE...]

It needs Chromium, and Playwright from tests/python/frameworks.txt.
"""

import random
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, sync_playwright

EVENTS = 1_000_000
ROUNDS = 3
NEXT_FRAME = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def random_rows(live_blocks: int, largest: int) -> Iterator[str]:
    """Random sizes, freed in random order: nothing repeats, so little compresses."""
    rng = random.Random(0)
    live: list[int] = []
    yield "op,id,bytes,stream\n"
    for event in range(EVENTS):
        if len(live) > live_blocks * rng.uniform(0.9, 1.1):
            victim = rng.randrange(len(live))
            live[victim], live[-1] = live[-1], live[victim]
            yield f"free,{live.pop()},,\n"
        else:
            live.append(event)
            yield f"alloc,{event},{int(largest ** rng.uniform(0.3, 1))},0\n"


def seconds_to_write(forebay: str, trace: Path, page: Path) -> float:
    """In CPU time, which other work on the machine disturbs less."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([forebay, "report", trace, "-o", page], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds_to_load_and_zoom(browser: Browser, page: Path) -> tuple[float, float, float]:
    """To load by the clock; and to load, and to zoom, in CPU time of the page's thread."""
    with browser.new_page() as tab:
        tools = tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_seconds() -> float:
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return float(next(m["value"] for m in metrics if m["name"] == "TaskDuration"))

        start = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("#status", state="detached")
        tab.evaluate(NEXT_FRAME)
        elapsed, loading = time.perf_counter() - start, busy_seconds()
        tab.evaluate(f"document.getElementById('zoom-in').click(), {NEXT_FRAME}")
        return elapsed, loading, busy_seconds() - loading


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with TemporaryDirectory() as name, sync_playwright() as driver:
        folder = Path(name)
        traces = [Path(path) for path in sys.argv[2:]]
        for live_blocks, largest in [(2_000, 1 << 27), (200_000, 1 << 20)]:
            traces.append(folder / f"random, {live_blocks:,} blocks live")
            traces[-1].write_text("".join(random_rows(live_blocks, largest)))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = folder / "report.html"
        print("| Trace | Page | Write, CPU | Load | Load, CPU | Zoom, CPU |")
        print("|---|--:|--:|--:|--:|--:|")
        for trace in traces:
            write = min(seconds_to_write(sys.argv[1], trace, page) for _ in range(ROUNDS))
            rounds = [seconds_to_load_and_zoom(browser, page) for _ in range(ROUNDS)]
            seconds = [write, *map(min, zip(*rounds, strict=True))]
            times = " | ".join(f"{each:.2f} s" for each in seconds)
            print(f"| {trace.name} | {page.stat().st_size / 1024:,.0f} KiB | {times} |")


if __name__ == "__main__":
    main()
