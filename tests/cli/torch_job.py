"""A job that writes down its allocations as a PyTorch snapshot."""

import pickle

MIB = 1 << 20
BASE = 0x7F00_0000_0000


def frames_of(site):
    """The user's line between the framework's, innermost first."""
    return [
        {"filename": "/env/site-packages/torch/nn/linear.py", "line": 9, "name": "forward"},
        {"filename": "train.py", "line": 5, "name": site},
        {"filename": "train.py", "line": 1, "name": "<module>"},
    ]


class TorchJob:
    """Sizes and offsets are in MiB, within one segment."""

    def __init__(self, reserved):
        self.reserved = reserved * MIB
        self.events = []
        self.live = {}

    def record(self, action, **fields):
        self.events.append({"action": action, "time_us": 1000 * len(self.events), **fields})

    def alloc(self, offset, size, site="work", stream=0, tag=""):
        block = {"addr": BASE + offset * MIB, "size": size * MIB, "stream": stream}
        self.live[offset] = block
        self.record("alloc", **block, frames=frames_of(site), user_metadata=tag)

    def free(self, offset):
        self.record("free_requested", **self.live.pop(offset))

    def fail(self, size, device_free):
        self.record("oom", size=size * MIB, stream=0, device_free=device_free * MIB)

    def snapshot(self):
        blocks = [
            {"address": block["addr"], "size": block["size"], "state": "active_allocated"}
            for block in self.live.values()
        ]
        segment = {"address": BASE, "total_size": self.reserved, "blocks": blocks}
        return pickle.dumps({"segments": [segment], "device_traces": [self.events]}, protocol=4)


def fragmented_job(site="weights", tag="model"):
    """Keeps 60 MiB of every 100, and fails to get 200 MiB with 320 MiB unused."""
    job = TorchJob(reserved=800)
    for offset in range(0, 800, 100):
        job.alloc(offset, 60, site, tag=tag)
        job.alloc(offset + 60, 40, "scratch")
    for offset in range(0, 800, 100):
        job.free(offset + 60)
    job.fail(200, device_free=10)
    return job
