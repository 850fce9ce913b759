#!/usr/bin/env python3
"""Times `forebay convert` on each trace as it is and repeated, beside Python merely parsing it.

Usage: trace_readers.py FOREBAY TRACE...    PyTorch snapshots (.pickle) of your own, or profiles

CPU time and peak memory are those of the fastest of three runs. Forebay's are the whole command's,
which also builds the trace and writes its CSV, while Python's time is that of `load` alone. The
figures in docs/benchmarks.md are for ten repeats of a snapshot from Wedsonlin/assignment2-systems
and of a profile from facebookresearch/HolisticTraceAnalysis, both on GitHub. A pickle is held
whole, in about five times its size. A replay holds its whole trace: 2.8 GiB for 26 million events.
"""

import gzip
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS = (1, 10)
ROUNDS = 3
# The interpreter's start and its clean-up do not count against Python.
PYTHON_LOAD = """
import os, sys, time, {0}
start = time.process_time()
data = {0}.load(open(sys.argv[1], "rb"))
print(time.process_time() - start, flush=True)
os._exit(0)
"""


def repeat_snapshot(content: bytes, times: int) -> bytes:
    # Each copy is loaded anew, or the result would only refer to the first.
    snapshot = pickle.loads(content)
    for _ in range(times - 1):
        for events, more in zip(
            snapshot["device_traces"], pickle.loads(content)["device_traces"], strict=True
        ):
            events.extend(more)
    return pickle.dumps(snapshot)


def repeat_profile(content: bytes, times: int) -> bytes:
    profile = json.loads(content)
    events = [event for event in profile.pop("traceEvents") if "ts" in event]
    length = max(event["ts"] for event in events) - min(event["ts"] for event in events) + 1
    copies = (
        json.dumps([{**event, "ts": event["ts"] + copy * length} for event in events])[1:-1]
        for copy in range(times)
    )
    return f'{json.dumps(profile)[:-1]}, "traceEvents": [{",".join(copies)}]}}'.encode()


def measure(command: list[str]) -> tuple[str, float, float]:
    """Its output, its CPU seconds and its peak MiB."""
    # A child of this process would start with this process's peak.
    timed = ["/usr/bin/time", "--format=%U %S %M", *command]
    result = subprocess.run(timed, capture_output=True, text=True, check=True)
    user, system, kibibytes = map(float, result.stderr.split())
    return result.stdout, user + system, kibibytes / 1024


def compare(forebay: str, path: str, module: str) -> str:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(measure([forebay, "convert", path, "-o", os.devnull])[1:])
        seconds, _, mebibytes = measure([sys.executable, "-c", PYTHON_LOAD.format(module), path])
        theirs.append((float(seconds), mebibytes))
    return " | ".join("{:.2f} s, {:.0f} MiB".format(*min(each)) for each in (ours, theirs))


def main(forebay: str, *traces: str) -> None:
    print("| File | Times | Size | `forebay convert` | Python's `load` |\n|---|---|---|---|---|")
    for trace in map(Path, traces):
        content = trace.read_bytes()
        if trace.suffix == ".gz":
            content = gzip.decompress(content)
        is_snapshot = trace.suffix == ".pickle"
        for times in REPEATS:
            with tempfile.NamedTemporaryFile() as file:
                size = file.write(
                    (repeat_snapshot if is_snapshot else repeat_profile)(content, times)
                )
                file.flush()
                figures = compare(forebay, file.name, "pickle" if is_snapshot else "json")
            print(f"| `{trace.name}` | {times} | {size / 1e6:.0f} MB | {figures} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
