#!/usr/bin/env python3
"""Follows the C++ guide, and checks that every guide shows the code of its example.

The PyTorch guides are followed in tests/python/torch/test_guides.py.

Usage: python3 tests/project/guides_test.py BUILD_DIR
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import guide


class GuidesTest(unittest.TestCase):
    def test_every_guide_has_commands_and_only_code_from_the_examples(self):
        pages = sorted((guide.ROOT / "docs/guides").glob("*.md"))
        self.assertTrue(pages)
        for page in pages:
            with self.subTest(page.name):
                self.assertTrue(guide.read_commands(page.read_text("utf-8")))

    def test_the_pipeline_is_right_within_its_limit_and_never_waits(self):
        cmake = Path(os.getenv("CMAKE", "cmake"))
        with tempfile.TemporaryDirectory() as home:
            subprocess.run([cmake, "--install", BUILD, "--prefix", f"{home}/.local"], check=True)
            variables = {"HOME": home, "PATH": f"{os.environ['PATH']}{os.pathsep}{cmake.parent}"}
            results = guide.follow("cpp", Path(home, "guides"), variables)
        self.assertEqual([each.returncode for each in results], [0, 0, 0])
        right, batches, _, peak_mib, waits = map(int, re.findall(r"\d+", results[-1].stdout))
        self.assertEqual((right, waits), (batches, 0))
        self.assertLessEqual(peak_mib, 32)


class CheckTest(unittest.TestCase):
    def test_only_numbers_and_what_is_left_out_may_differ(self):
        output = "start\nheld 1.50 GiB in 3 blocks, for now\nend\n"
        self.assertIsNone(guide.first_missing("...\nheld 900 MiB in 12 blocks, ...\nend", output))
        self.assertEqual(guide.first_missing("held 1.50 GiB", output), "held 1.50 GiB")
        self.assertEqual(guide.first_missing("end\nstart", output), "start")

    def test_a_passage_is_whole_lines_at_any_depth(self):
        source = "if a:\n    b = 1\n    c = 2\n"
        self.assertTrue(guide.is_passage("b = 1\nc = 2\n", source))
        self.assertFalse(guide.is_passage("b = 1\nc = 3\n", source))
        self.assertFalse(guide.is_passage("= 1\n", source))

    def test_refuses_blocks_that_nothing_runs(self):
        for block in ("python\nnot_in_any_example()", "sh\nls", "console\noutput alone"):
            with self.subTest(block), self.assertRaises(AssertionError):
                guide.read_commands(f"```{block}\n```\n")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    BUILD = sys.argv.pop(1)
    unittest.main(buffer=True)
