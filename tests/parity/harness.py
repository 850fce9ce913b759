"""Runs a program with and without Forebay, and compares the two runs. See docs/parity.md.

To add a case, put a C, C++ or Python program in programs/. It knows nothing of Forebay, and prints
its results, but no address or time. C and C++ can use cuda.h and the stand-in. Then add a test:

    def test_a_driver_program_that_fills_the_gpu(parity):
        plain, served = parity.compare(parity.program("fill_gpu.c"), RUN, env=parity.gpus(gib=1))
        assert "3 blocks, then error 2" in plain.stdout

Where Forebay must differ, as under a `limit`, use parity.run, which compares nothing.
"""

import contextlib
import dataclasses
import functools
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# The pinned PyTorch brings these, so a case needs no CUDA toolkit.
CUDA_HEADERS = Path(sysconfig.get_path("purelib"), "nvidia/cu13/include")
MIB, GIB = 1 << 20, 1 << 30


@dataclasses.dataclass(frozen=True)
class Way:
    """A way for Forebay to get into an unchanged program."""

    memory: str  # what it serves: "host" or "cuda"
    adapter: str | None = None  # a key of with_adapter.ADAPTERS, or else it is `forebay run`


RUN = Way("cuda")
RUN_HOST = Way("host")
TORCH_CUDA = Way("cuda", "torch-cuda")
TORCH_CPU = Way("host", "torch-cpu")
NUMPY = Way("host", "numpy")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What one run did. Each peak is the highest of any one process."""

    status: int  # 128 + N after signal N
    stdout: str
    stderr: str
    peak_resident: int
    peak_gpu: int | None  # of the stand-in's fullest GPU; None if no process left a report
    refusals: list[str]  # the rules of the stand-in driver that were broken
    served: int  # the allocations that Forebay made for the program


class Parity:
    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.driver = build / "tests/stand-in/libcuda.so.1"
        self._plain_runs = {}

    def program(self, name, *flags):
        """The command that starts programs/NAME. C and C++ are compiled, with `flags` last."""
        source = HERE / "programs" / name
        if source.suffix == ".py":
            return [sys.executable, source]
        compiler = {".c": [os.getenv("CC", "cc")], ".cpp": [os.getenv("CXX", "c++"), "-std=c++20"]}
        binary = self.folder / source.stem
        # Without -fno-builtin the compiler removes allocations whose results it can foresee.
        options = ["-O1", "-fno-builtin", "-pthread", "-D_GNU_SOURCE", "-Wall", "-Werror"]
        options += [f"-I{ROOT}", f"-isystem{CUDA_HEADERS}", "-o", binary]
        libraries = ["-Wl,--as-needed", self.driver, f"-Wl,-rpath,{self.driver.parent}"]
        subprocess.run([*compiler[source.suffix], *options, source, *libraries, *flags], check=True)
        return [binary]

    def gpus(self, *, gib=4, devices=1):
        """The variables that give a program the stand-in driver."""
        folders = [str(self.driver.parent), os.getenv("LD_LIBRARY_PATH")]
        return {
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
            "FOREBAY_STAND_IN_GIB": str(gib),
            "FOREBAY_STAND_IN_DEVICES": str(devices),
        }

    def torch_gpus(self, **size):
        """The same for PyTorch, which also needs a stand-in for the runtime. Kernels do nothing."""
        from tests.python.torch import stand_in

        return stand_in.environment(self.build, watched=False) | self.gpus(**size)

    def compare(self, command, way, *, status=0, ratio=1.2, margin=64 * MIB, **how):
        """Runs the command twice, as run() does, and returns the outcomes without and with Forebay.

        Both must end with `status`, print the same, and break the same rules of the driver. Forebay
        must have served the second, within `ratio` times the first's peak memory plus `margin`.
        """
        key = repr((command, how))  # so that a test may try several ways against one plain run
        plain = self._plain_runs[key] = self._plain_runs.get(key) or self.run(command, None, **how)
        assert plain.status == status, f"without Forebay:\n{plain.stdout}{plain.stderr}"
        assert plain.stdout, "the program prints no result to compare"
        served = self.run(command, way, **how)
        assert served.status == status, f"with Forebay:\n{served.stdout}{served.stderr}"
        assert served.stdout == plain.stdout
        assert set(served.refusals) == set(plain.refusals)
        assert served.served > 0, f"Forebay served nothing:\n{served.stderr}"

        peak = "peak_resident" if way.memory == "host" else "peak_gpu"
        before, after = getattr(plain, peak), getattr(served, peak)
        assert None not in (before, after), "the program must call cuInit, and end by exit()"
        print(f"{peak}: {before / MIB:.0f} MiB without Forebay, {after / MIB:.0f} MiB with it")
        assert after <= ratio * before + margin
        return plain, served

    def run(self, command, way, *, env=None, options="", beside=None, timeout=300):
        """Runs the command in a new folder, without Forebay if `way` is None.

        `env` adds variables, and `options` is FOREBAY_CONF. `beside` is called with the folder
        while the program runs, as a server's client, and the text that it returns counts as output.
        """
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        resident, report = folder / "resident", folder / "report"
        variables = {"FOREBAY_CONF": options, "FOREBAY_STAND_IN_REPORT": str(report)}
        # A child of this process would start with its peak, which GNU time keeps out of the figure.
        measure = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={resident}"]
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            process = subprocess.Popen(
                [*measure, *map(str, self._with_forebay(command, way))],
                cwd=folder,
                env=os.environ | variables | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            seen = beside(folder) if beside else ""
            status = process.wait(timeout)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

        errors = (folder / "stderr").read_text()
        reported = report.read_text() if report.exists() else ""
        return Outcome(
            status=status,
            stdout=(folder / "stdout").read_text() + seen,
            stderr=errors,
            peak_resident=int(resident.read_text()) * 1024,
            peak_gpu=max(map(int, re.findall(r"^peak_bytes (\d+)", reported, re.M)), default=None),
            refusals=re.findall(r"^refusal (.*)", reported, re.M),
            served=_allocations(errors, way.memory) if way else 0,
        )

    def _with_forebay(self, command, way):
        if way is None:
            return command
        if way.adapter is None:
            host = ["--host"] if way.memory == "host" else []
            return [self.build / "bin/forebay", "run", "--summary", *host, "--", *command]
        if way == TORCH_CPU:
            _build_cpu_shim()
        after_python = command.index(sys.executable) + 1
        launcher = [HERE / "with_adapter.py", way.adapter]
        return [*command[:after_python], *launcher, *command[after_python:]]


def download(model, *files):
    """The folder with those files of a model from the Hugging Face hub."""
    program = (
        "import sys, huggingface_hub\n"
        "print(huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
    )
    return subprocess.check_output(
        [sys.executable, "-c", program, model, *files], text=True
    ).strip()


@functools.cache
def _build_cpu_shim():
    """Or the compiler's peak would count as that of the first program to need the shim."""
    install = "import forebay.torch; forebay.torch.install('cpu')"
    subprocess.run([sys.executable, "-c", install], check=True)


def _allocations(summary, memory):
    """From what `forebay run --summary` or with_adapter.py printed."""
    counts = re.findall(rf"^forebay: {memory}.*\n.*?([\d,]+) allocation", summary, re.M)
    return sum(int(count.replace(",", "")) for count in counts)
