"""Gives each reader an uncompressed file of 200 MiB, by its path and through a pipe.

The files have long rows and not many of them, since it is their size that is being tested.
"""

import json
import pickle
import subprocess
import unittest
from pathlib import Path

from cli_test import HEADER, MIB, CommandTest, run
from formats_test import RECORDING, RMM_HEADER, event, memory

FILE_BYTES = 200 * MIB
TEXT = "x" * 4096
BUFFERS = FILE_BYTES // len(TEXT)
SIZE = 100


def record(op, address_step=0, size=0, text=""):
    """One record of allocator/record/format.h."""
    encoded = bytearray([op])
    for number in (0, 2 * address_step, 0, size or len(text), 0, 0, 0):
        while number >= 0x80:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded) + text.encode()


class LargeFiles(CommandTest):  # label: slow
    def assert_read_whole(self, content):
        """No buffer is freed before the end, so the peak shows that each one was read."""
        path = self.write("large", content.encode() if isinstance(content, str) else content)
        self.assertGreaterEqual(Path(path).stat().st_size, FILE_BYTES)
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            results = run("replay", path, "--json"), run("replay", "-", "--json", stdin=cat.stdout)
        for result in results:
            self.assertEqual(result.returncode, 0, result.stderr)
            answer = json.loads(result.stdout)
            self.assertEqual((answer["peak_live_bytes"], answer["cut"]), (BUFFERS * SIZE, False))

    def test_csv(self):
        rows = "".join(f"alloc,{n},{SIZE},0,{TEXT}\n" for n in range(BUFFERS))
        for start in "", RECORDING:
            self.assert_read_whole(start + HEADER.replace("\n", ",remark\n") + rows)

    def test_rmm_log(self):
        rows = "".join(f"{TEXT},1:2:3,allocate,{n + 1:#x},{SIZE},0\n" for n in range(BUFFERS))
        self.assert_read_whole(RMM_HEADER + rows)

    def test_minimalloc(self):
        rows = "".join(f"{TEXT}{n},{n},{BUFFERS},{SIZE}\n" for n in range(BUFFERS))
        self.assert_read_whole("id,lower,upper,size\n" + rows)

    def test_profile(self):
        events = [memory(n, SIZE, n, remark=TEXT) for n in range(BUFFERS)]
        self.assert_read_whole(json.dumps({"traceEvents": events}))

    def test_snapshot(self):
        events = [event("alloc", n, SIZE, remark=f"{TEXT}{n}") for n in range(BUFFERS)]
        self.assert_read_whole(pickle.dumps({"device_traces": [events]}))

    def test_recording(self):
        allocation = record(12, text=TEXT) + record(1, address_step=512, size=SIZE)
        self.assert_read_whole(b"FOREBAY\x1a\x01" + record(10, text="sim:0") + allocation * BUFFERS)


if __name__ == "__main__":
    unittest.main()
