"""Runs programs plainly, under `forebay run`, and with --host, and compares what they do."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMMAND = os.environ["FOREBAY_COMMAND"]
LIBRARIES = Path(COMMAND).parents[1] / "lib"
SCENES = os.environ["SCENES"]


def run(*words, **variables):
    """Each run has an empty folder to itself."""
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run(
            words, cwd=folder, env=os.environ | variables, capture_output=True, timeout=120
        )


def outcome(result):
    return result.returncode, result.stdout, result.stderr


class ComparisonTest(unittest.TestCase):
    def served(self, *words, prints=None, **variables):
        """How many allocations --host served. The program must behave the same each way."""
        plain = run(*words, **variables)
        self.assertEqual(plain.returncode, 0, plain.stderr)
        if prints is not None:
            self.assertEqual(plain.stdout.decode(), prints)
        self.assertEqual(outcome(run(COMMAND, "run", "--", *words, **variables)), outcome(plain))

        result = run(COMMAND, "run", "--host", "--summary", "--", *words, **variables)
        result.stderr, _, summary = result.stderr.rpartition(b"forebay: ")
        self.assertEqual(outcome(result), outcome(plain))
        if summary.startswith(b"nothing was intercepted"):
            return 0
        return int(re.search(rb"([\d,]+) allocation", summary)[1].replace(b",", b""))


class Scenes(ComparisonTest):
    def test_the_first_large_block_may_come_at_any_moment(self):
        for moment in "constructor", "main", "destructor", "after-all":
            with self.subTest(moment):
                self.assertEqual(self.served(SCENES, "fork", WHEN=moment), 1)

    def test_the_pool_serves_from_the_first_constructor_until_after_the_last_destructor(self):
        self.assertEqual(self.served(SCENES, "fork", WHEN="constructor destructor after-all"), 3)

    def test_a_block_from_before_the_c_library_started_may_grow(self):
        self.assertEqual(self.served(SCENES, "earliest", prints="hello\n", GREETING="hello"), 1)

    def test_fork_handlers_may_allocate_while_forebay_holds_its_locks(self):
        moments = "main fork-prepare fork-parent fork-child"
        self.assertEqual(self.served(SCENES, "fork", WHEN=moments), 1)

    def test_the_first_large_block_may_come_in_a_fork_handler(self):
        library = str(LIBRARIES / "libforebay.so.0")
        for scene in "fork", "fork-after-calling-forebay":
            for moment in "fork-prepare", "fork-parent", "fork-child":
                with self.subTest(scene=scene, moment=moment):
                    when = f"{moment} destructor"
                    self.assertEqual(self.served(SCENES, scene, WHEN=when, LIBRARY=library), 1)

    def test_a_child_has_its_own_copy_and_is_served_before_and_after_exec(self):
        self.assertEqual(self.served(SCENES, "fork-and-exec"), 3)

    def test_children_free_inherited_blocks_while_other_threads_were_allocating(self):
        self.assertGreater(self.served(SCENES, "fork-among-threads"), 50)

    def test_a_threads_destructor_may_free_and_allocate(self):
        self.assertEqual(self.served(SCENES, "thread-destructor"), 2)

    def test_exit_is_clean_while_a_thread_allocates(self):
        for _ in range(10):
            self.assertGreater(self.served(SCENES, "exit-among-threads", WHEN="after-all"), 1)

    def test_the_dynamic_linker_is_not_reentered(self):
        self.assertEqual(self.served(SCENES, "large-thread-local", prints="1\n"), 0)

    def test_a_module_of_a_c_program_gets_its_new_handler_and_bad_alloc(self):
        self.served(SCENES, "bad-alloc", prints="2\n")

    def test_rtld_next_is_relative_to_its_caller(self):
        self.served(SCENES, "next-symbol", prints="1 1 1\n")

    def test_the_debug_mode_finds_an_overflow(self):
        result = run(COMMAND, "run", "--host", "--debug=on", "--", SCENES, "overflow")
        self.assertRegex(result.stderr.decode(), "overrun: a write to byte 2097152")

    def test_with_options_it_cannot_honour_the_library_stands_aside_in_silence(self):
        for options in "nonsense", "backing=pages":
            with self.subTest(options):
                words = "env", f"FOREBAY_CONF={options}", SCENES, "fork-and-exec"
                self.assertEqual(self.served(*words), 0)

    def test_the_preloaded_library_alone_stands_aside_in_silence(self):
        with tempfile.TemporaryDirectory() as folder:
            library = LIBRARIES / "libforebay_preload_host.so"
            result = run(SCENES, "thread-destructor", LD_PRELOAD=shutil.copy(library, folder))
        self.assertEqual(outcome(result), (0, b"", b""))


class RealPrograms(ComparisonTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.lines = Path(folder.name, "lines")
        numbers = random.Random(0)
        cls.lines.write_text("".join(f"{numbers.getrandbits(96):x}\n" for _ in range(100_000)))

    def shell(self, script):
        return self.served("bash", "-euo", "pipefail", "-c", script, LINES_FILE=str(self.lines))

    def test_true_and_a_shell(self):
        self.assertEqual(self.served("true", prints=""), 0)
        self.assertEqual(self.served("sh", "-c", "echo $((6 * 7))", prints="42\n"), 0)

    def test_a_small_program_loads_only_the_preloaded_libraries(self):
        def libraries(*prefix):
            maps = run(*prefix, "cat", "/proc/self/maps").stdout.decode()
            return set(re.findall(r"/(lib[^/]*\.so)[.\d]*$", maps, re.MULTILINE))

        added = libraries(COMMAND, "run", "--host", "--") - libraries()
        self.assertEqual(added, {"libforebay_preload.so", "libforebay_preload_host.so"})

    def test_a_shell_pipeline(self):
        script = """
            text=$(sort --parallel=2 -S 8M "$LINES_FILE" | gzip -1 | gunzip | tac)
            echo "$text" | awk '{ seen[$1]++ } END { print length(seen) }'
            echo "$text" | sha256sum
        """
        self.assertGreater(self.shell(script), 2)

    def test_a_compiler(self):
        script = """
            { echo '#include <cstdio>'
              echo 'const char* text = R"('; cat "$LINES_FILE"; echo ')";'
              echo 'int main() { std::printf("%.30s", text); }'; } >program.cpp
            "$CXX" -O2 program.cpp -o program
            ./program
            sha256sum program
        """
        self.assertGreater(self.shell(script), 0)

    def test_git(self):
        script = """
            export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
            export GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@example.org,DATE=2020-01-01T00:00:00Z}
            git init -q -b main first
            cd first
            for line in 1 5000; do
              sed "${line}d" "$LINES_FILE" >file
              git add file
              git commit -qm "Without line $line"
            done
            git -c pack.threads=2 gc -q
            git clone -q --no-local . ../second
            git -C ../second fsck --no-progress
            git -C ../second show
        """
        self.assertGreater(self.shell(script), 2)

    def test_python_with_threads_and_child_processes(self):
        program = """if True:
            import concurrent.futures, multiprocessing, zlib
            blocks = [bytes([value]) * (3 << 20) + bytes(2 << 20) for value in range(4)]
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map(zlib.crc32, blocks))
            with concurrent.futures.ThreadPoolExecutor(2) as threads:
                print([len(each) for each in threads.map(zlib.compress, blocks)])
        """
        self.assertGreater(self.served(sys.executable, "-c", program), 12)


if __name__ == "__main__":
    unittest.main()
