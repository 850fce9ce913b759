"""Runs the faulty program, named by FOREBAY_FAULTY, under debug mode."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest

FAULTY = os.environ["FOREBAY_FAULTY"]
SANITIZERS = os.environ.get("FOREBAY_SANITIZE", "")
COMMAND = os.environ.get("FOREBAY_COMMAND")
MIB = 1 << 20
NVTX_SPY = os.environ.get("FOREBAY_NVTX_SPY")


def run(device, bug, conf, tool=(), **variables):
    return subprocess.run(
        [*tool, FAULTY, device, bug],
        env={**os.environ, "FOREBAY_CONF": conf, **variables},
        capture_output=True,
        text=True,
    )


class Checks:
    """What Forebay finds by itself, on any device."""

    def run_bug(self, bug, conf="debug=on", status=0):
        result = run(self.device, bug, conf)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def expect_report(self, result, finding):
        self.assertRegex(
            result.stderr,
            rf"\Aforebay: {finding} the block at 0x\w+\n"
            rf'  It has 1000 bytes and the tag "weights", in pool "default" on {self.device}:0.\n'
            r"  Allocated at:\n    #0 make_tensor \(.*faulty\+0x\w+\)\n    #1 main ",
        )
        self.assertEqual(result.stderr.count(" the block at "), 1, result.stderr)

    def expect_freed_in(self, result, function):
        self.assertRegex(result.stderr, rf"Freed at:\n    #0 drop_tensor .*\n    #1 {function} ")

    def test_a_correct_program_hears_nothing(self):
        for conf in ("debug=on", "debug=on,cache=off", "debug=on,fit=buddy", "cache=off"):
            self.assertEqual(self.run_bug("none", conf).stderr, "", conf)

    def test_nothing_is_reported_unasked(self):
        for bug in ("overrun", "write_after_free", "leak"):
            self.assertEqual(self.run_bug(bug, "").stderr, "")

    def test_an_overrun_is_found_at_the_free(self):
        for conf in ("debug=on", "red_zone=16", "red_zone=16,cache=off"):
            result = self.run_bug("overrun", conf)
            self.expect_report(result, "overrun: a write to bytes 1000 to 1002 of")
            self.expect_freed_in(result, "overrun")

    def test_an_underrun_is_found_at_the_free(self):
        self.expect_report(self.run_bug("underrun"), "underrun: a write to byte -1 of")

    def test_a_check_on_request_finds_an_overrun_once(self):
        result = self.run_bug("overrun_of_a_live_block")
        self.expect_report(result, "overrun: a write to byte 1000 of")
        self.assertNotIn("Freed at", result.stderr)
        self.assertEqual(result.stdout, "FOREBAY_CORRUPTION\nFOREBAY_OK\n")

    def test_an_overrun_of_a_block_that_is_never_freed_is_found_at_exit(self):
        result = self.run_bug("overrun_of_a_block_that_stays", "red_zone=16")
        self.expect_report(result, "overrun: a write to byte 1000 of")

    def test_a_check_with_nothing_to_check_is_refused(self):
        result = self.run_bug("overrun_of_a_live_block", "", status=3)
        self.assertRegex(result.stdout, "FOREBAY_BAD_OPTION: .* set debug=on")

    def test_poison_shows_in_new_and_in_freed_blocks(self):
        self.assertEqual(self.run_bug("read_before_write", "poison=on").stdout, "0xff\n")
        self.assertEqual(self.run_bug("read_after_free", "poison=on").stdout, "0xfe\n")

    def test_the_quarantine_catches_a_write_after_free(self):
        result = self.run_bug("write_after_free", "quarantine=1MiB")
        self.expect_report(result, "write after free: a write to bytes 16 to 23 of")
        self.expect_freed_in(result, "write_after_free")

    def test_the_quarantine_catches_a_stream_that_was_not_recorded(self):
        result = self.run_bug("use_on_an_unrecorded_stream")
        self.expect_report(result, "write after free: a write to bytes 0 to 3 of")

    def test_a_double_free_does_not_hit_the_next_block(self):
        result = self.run_bug("double_free", "quarantine=1MiB", status=3)
        self.expect_report(result, "free after free: of")
        self.expect_freed_in(result, "double_free")
        self.assertIn("FOREBAY_DOUBLE_FREE", result.stdout)

    def test_leaks_are_listed_by_tag_and_call_stack(self):
        self.assertRegex(
            self.run_bug("leak", "leak_report=on").stderr,
            r"\Aforebay: leak: 3.91 KiB in 4 blocks still live in pool \"default\".*\n"
            r'  3000 bytes in 3 blocks with the tag "cache\\nforged line", .*\n'
            r"    #0 make_tensor .*\n    #1 leak .*\n(    #.*\n)*"
            r'  1000 bytes in 1 block with the tag "weights", .*\n'
            r"    #0 make_tensor .*\n    #1 main ",
        )

    def test_without_the_cache_each_block_goes_to_the_driver_and_back(self):
        cached, uncached = (
            int(self.run_bug("count_driver_calls", f"backing=chunks,cache={cache}").stdout)
            for cache in ("on", "off")
        )
        self.assertEqual(uncached - cached, 6 + 5)

    def test_a_report_can_end_the_program(self):
        result = self.run_bug("overrun", "debug=on,abort_on_report=on", status=-signal.SIGABRT)
        self.assertIn("overrun", result.stderr)


class OnHost(Checks, unittest.TestCase):
    device = "host"


class OnCuda(Checks, unittest.TestCase):
    device = "cuda"

    def test_a_registered_stream_that_is_captured_unannounced_is_reported(self):
        result = self.run_bug("unannounced_capture")
        self.assertRegex(
            result.stderr,
            r"\Aforebay: broken promise: .* is being captured without forebay_announce_capture\n"
            r".*\n  Noticed at:\n    #0 unannounced_capture ",
        )


class CpuTools(unittest.TestCase):
    """AddressSanitizer in a build that has it, and Valgrind in one with no sanitizer."""

    def setUp(self):
        if "address" in SANITIZERS:
            self.tool, self.finding = (), "AddressSanitizer: (use-after-poison|heap-)"
        elif not SANITIZERS and shutil.which("valgrind"):
            self.tool = ("valgrind", "--quiet", "--error-exitcode=1")
            self.finding = "Invalid (read|write) of size 1"
        else:
            self.skipTest("it needs AddressSanitizer, or Valgrind and no sanitizer")

    def test_annotations_show_the_tool_what_the_pool_hides(self):
        hidden = run("host", "overrun", "", self.tool)
        self.assertEqual((hidden.returncode, hidden.stderr), (0, ""))
        for bug in ("overrun", "underrun", "read_after_free"):
            result = run("host", bug, "annotate=on", self.tool)
            self.assertEqual(result.returncode, 1, bug)
            self.assertRegex(result.stderr, self.finding)

    def test_a_correct_program_is_left_alone(self):
        for conf in ("annotate=on,debug=on", "annotate=on,cache=off"):
            result = run("host", "none", conf, self.tool)
            self.assertEqual((result.returncode, result.stderr), (0, ""), conf)


class Nvtx(unittest.TestCase):
    @unittest.skipUnless(NVTX_SPY, "the library was built without NVTX's header")
    def test_each_block_is_a_region_of_a_heap_while_it_lives(self):
        result = run("cuda", "none", "annotate=on", NVTX_INJECTION64_PATH=NVTX_SPY)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        heaps, regions, states = {}, {}, []
        for verb, address, size in re.findall(r"(?m)^nvtx (\w+) (\w+) (\d+)$", result.stdout):
            begin, size = int(address, 16), int(size)
            if verb == "heap":
                heaps[begin] = size
            elif verb == "region":
                self.assertTrue(any(b <= begin <= b + s - size for b, s in heaps.items()))
                self.assertFalse(
                    any(b < begin + size and begin < b + s for b, s in regions.items())
                )
                regions[begin] = size
            else:
                del (heaps if verb == "unheap" else regions)[begin]
            states.append(list(regions.values()))
        self.assertIn([1000, 1000], states)
        self.assertEqual((heaps, regions), ({}, {}))

    @unittest.skipUnless(
        shutil.which("compute-sanitizer") and os.environ.get("FOREBAY_REAL_GPU"),
        "it needs compute-sanitizer and a real GPU",
    )
    def test_compute_sanitizer_sees_an_overrun(self):
        tool = ("compute-sanitizer", "--nvtx", "yes", "--error-exitcode", "1")
        self.assertEqual(run("cuda", "overrun", "", tool).returncode, 0)
        for conf in ("annotate=on", "cache=off"):
            with self.subTest(conf):
                correct = run("cuda", "none", conf, tool)
                self.assertEqual(correct.returncode, 0, correct.stdout + correct.stderr)
                self.assertNotEqual(run("cuda", "overrun", conf, tool).returncode, 0)


@unittest.skipUnless(NVTX_SPY and COMMAND, "it needs NVTX's header and the forebay command")
class NvtxRanges(unittest.TestCase):
    def replay(self, rows, conf=""):
        """Each range with those around it, as in "miss,100/grow,200"; and the replay's report."""
        result = subprocess.run(
            [COMMAND, "replay", "-", "--json"],
            input="op,id,bytes,stream\n" + "\n".join(rows) + "\n",
            env={**os.environ, "FOREBAY_CONF": conf, "NVTX_INJECTION64_PATH": NVTX_SPY},
            capture_output=True,
            text=True,
            check=True,
        )
        lines, brace, report = result.stdout.partition("{")
        ranges, stack = [], []
        for line in lines.splitlines():
            if line == "pop":
                stack.pop()
            else:
                stack.append(line.removeprefix("push "))
                ranges.append("/".join(stack))
        self.assertEqual(stack, [])
        return ranges, json.loads(brace + report)

    def test_a_warm_pair_has_none(self):
        step = ["alloc,a,100,0", f"alloc,b,{8 * MIB},0", "free,a,,", "free,b,,"]
        for conf in ("", "backing=chunks"):
            cold, _ = self.replay(step, conf)
            self.assertRegex("\n".join(cold), rf"(?m)^miss,{8 * MIB}/grow,[1-9]")
            self.assertEqual(self.replay(20 * step, conf)[0], cold)

    def test_views_and_trims(self):
        rows = [f"alloc,{name},{64 * MIB},0" for name in "abc"]
        ranges, report = self.replay(
            [*rows, "free,a,,", "free,c,,", f"alloc,d,{128 * MIB},0"], "limit=192M"
        )
        self.assertEqual(report["views_made"], 1)
        self.assertEqual(sum(each.endswith(f"make view,{128 * MIB}") for each in ranges), 1)
        self.assertIn(f"trim,{192 * MIB}", ranges)

    def test_waits(self):
        rows = [f"alloc,a,{64 * MIB},0", "free,a,,", f"alloc,b,{64 * MIB},1"]
        self.assertIn(f"miss,{64 * MIB}/stream wait,0", self.replay(rows, "limit=64M")[0])
        rows[-1] = f"alloc,b,{80 * MIB},0"
        ranges, _ = self.replay(rows, "limit=80M,backing=chunks")
        self.assertRegex("\n".join(ranges), rf"(?m)^miss,{80 * MIB}/trim,\d+/host wait,0$")


if __name__ == "__main__":
    unittest.main()
