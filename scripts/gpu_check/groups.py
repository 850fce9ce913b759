"""The groups, the most valuable first.

Each is a function that returns its tests, and its docstring is what --list shows. Tests run in the
bundle's folder, with bin/ on PATH. The seconds are time-outs, several times what a test needs.

A group fails if one of its tests or calls does, and a comment gives any further condition. Tests
take the first visible GPU one at a time, and those of peers use a second if there is one.

The check asks each program for its tests, so a new one in gpu_test, pools_test, tests/python or
compare_runs.py needs nothing here. Tests and measurements live in tests/cuda/gpu, where harness.h
gives them the driver and the kernels. A new group is a function here, and a row in
docs/gpu-check.md. With measures=True, the Markdown tables that a test prints, and its lines that
start with "Answer:", go into the results.

On the stand-in there are fewer rounds, one trace, and nothing that needs the real CUDA runtime.
Kernels run as host code there, so none of its figures is a measurement.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from .finder import PYTHON, Finder, SkipError
from .supervisor import Program, Test

Lister = Callable[[Finder], list[Test]]


@dataclass(frozen=True)
class Group:
    name: str
    summary: str
    list_tests: Lister
    measures: bool = False  # the tables and answers that its tests print go into the results
    part_of: str = ""  # another group, whose name chooses this one too


GROUPS: list[Group] = []


def group(measures: bool = False, part_of: str = "") -> Callable[[Lister], Lister]:
    def add(lister: Lister) -> Lister:
        GROUPS.append(Group(lister.__name__, lister.__doc__ or "", lister, measures, part_of))
        return lister

    return add


@group(measures=True)
def torch_train(finder: Finder) -> list[Test]:
    """A transformer's losses, step time and smallest limit, beside PyTorch's modes"""
    # Fails if a loss differs by a bit.
    _require_torch(finder)
    return [_whole("training", 300, *PYTHON, "bench/torch_training.py")]


@group(measures=True)
def preload(finder: Finder) -> list[Test]:
    """Programs built by nvcc, with kernels and cuBLAS, with and without forebay run"""
    # Fails if a byte is wrong, the two runs' outputs differ, or nothing was intercepted.
    if not Path("preload/runtime_program").exists():
        raise SkipError("the bundle was made with no nvcc")
    return _compared_runs(finder, "programs", "preload", **_with_nvidia_libraries())


@group(measures=True)
def preload_python(finder: Finder) -> list[Test]:
    """JAX beside PyTorch; and JAX, CuPy and PyTorch alone, with and without the interposer"""
    # Fails if results differ by a bit, a framework was not served, or the turns that JAX and
    # PyTorch take succeed without Forebay too.
    tests = _compared_runs(finder, "frameworks")
    if not tests:
        raise SkipError("python3 has none of CuPy, PyTorch and JAX")
    return tests


@group(measures=True)
def overflow(finder: Finder) -> list[Test]:
    """Host pages: kernels, moves, their prices, and a transformer's spike beside managed memory"""
    # Fails if a value is wrong, a loss differs by a bit, or the pool does not return to the GPU.
    tests = finder.google_tests("gpu_test", r"Overflow\.", 60)
    tests += _measurements(finder, "overflow", 60)
    for name, seconds in {"operations": 180, "training": 300}.items():
        if finder.why_no_torch:
            tests.append(_skipped(name, finder.why_no_torch))
        else:
            tests.append(_whole(name, seconds, *PYTHON, "torch_overflow.py", name))
    return tests


@group(measures=True)
def jobs(finder: Finder) -> list[Test]:
    """Four processes, and two PyTorch jobs, take turns with the GPU; and the cost of asking"""
    # Fails if a request fails, a word is wrong, the two jobs' losses differ, or both finish without
    # Forebay too.
    tests = _measurements(finder, "jobs", 180)
    if finder.why_no_torch:
        return [*tests, _skipped("torch", finder.why_no_torch)]
    return [*tests, _whole("torch", 300, *PYTHON, "torch_jobs.py")]


@group(part_of="pools")
def sleep(finder: Finder) -> list[Test]:
    """Pools that give their memory up, and wake at the same addresses"""
    return _pools_tests(finder, r"Sleep")


@group()
def torch_sleep(finder: Finder) -> list[Test]:
    """Graphs that are captured in a pool's scope replay rightly after it has slept"""
    # Fails if memory stays on the GPU, a byte is wrong, or a loss is not that of a run with no
    # sleep.
    return _torch_cases(finder, ["sleep"])


@group()
def memory_saver(finder: Finder) -> list[Test]:
    """The real torch_memory_saver under python -m forebay, with and without its preload library"""
    # Fails if a pause frees the wrong amount, or a byte is wrong. It reads the driver's free bytes,
    # so it needs the GPU to itself.
    _require_torch(finder)
    _require_packages("numpy", "torch_memory_saver")
    show = "with s.configure_subprocess(): print('preload:', os.environ['LD_PRELOAD'])"
    shown = finder.output_of(*PYTHON, "-c", f"import os, torch_memory_saver as s\n{show}")
    library = re.findall(r"(?m)^preload: (.+)", shown)[0]
    path = f"{os.environ['PYTHONPATH']}:{Path('tests/python/torch').resolve()}"

    def cases(label: str, *classes: str, **env: str) -> list[Test]:
        names = [f"saver_cases.{name}" for name in classes]
        env |= {"PYTHONPATH": path, **_with_nvidia_libraries()}
        tests = finder.unittests(names, 120, (*PYTHON, "-m", "forebay"), **env)
        return [replace(test, name=f"{test.name} {label}") for test in tests]

    as_a_trainer = {"TMS_INIT_ENABLE": "1", "TMS_INIT_ENABLE_CPU_BACKUP": "1"}
    everything = "Graphs", "Regions", "Backups", "OtherLibraries", "OnForebay"
    return [
        *cases("preloaded", *everything, LD_PRELOAD=library),
        *cases("preloaded", "WholeProcess", LD_PRELOAD=library, **as_a_trainer),
        *cases("not preloaded", "Graphs", "Regions"),
    ]


@group(part_of="pools")
def pinned(finder: Finder) -> list[Test]:
    """Pinned and managed memory"""
    return _pools_tests(finder, r"HostVisible|Pinned")


@group(measures=True)
def prices(finder: Finder) -> list[Test]:
    """Each virtual-memory call by handle size, on a busy and on an idle GPU"""
    return _measurements(finder, "prices", 90)


@group(measures=True)
def probes(finder: Finder) -> list[Test]:
    """Short questions to the driver, which only hardware can answer"""
    # Any answer is a pass, and goes into the results.
    return _measurements(finder, "probes", 45)


@group(measures=True)
def traces(finder: Finder) -> list[Test]:
    """The traces under a limit, beside PyTorch's two modes"""
    # The limit is 1.01 times the peak live bytes. The replays launch no kernels, so events complete
    # sooner than in a real job, and the times are those of an idle GPU; `prices` shows what a busy
    # one adds.
    options = ["--without-torch"] if finder.why_no_torch else []
    return _on_each_trace(finder, 150, *PYTHON, "replay_beside_torch.py", *options)


@group()
def stress(finder: Finder) -> list[Test]:
    """forebay stress with patterns in the GPU's memory: mixed, on 8 threads, at the limit"""
    # It takes 90% of the free memory. A violation's case is saved beside the output.
    command = ["forebay", "stress", "--device", "cuda", "--seconds", "80"]
    if finder.stand_in:
        command += ["--operations", "3000", "--capacity", "64MiB"]
    kinds = {"mixed": [], "threads": ["--threads", "8"], "limit": ["--workload", "limit"]}
    tests = []
    for seed, (name, options) in enumerate(kinds.items(), 1):
        case = f"{os.environ['OUT']}/stress-{name}.case"
        tests.append(_whole(name, 160, *command, *options, "--seed", str(seed), "--save", case))
    return tests


@group()
def debug(finder: Finder) -> list[Test]:
    """Debug mode finds a program's bugs, alone and under compute-sanitizer"""
    # Fails if a bug is missed, or a correct program is accused.
    env = {"FOREBAY_FAULTY": "bin/faulty", "FOREBAY_REAL_GPU": "" if finder.stand_in else "1"}
    classes = ["debug_test.ComputeSanitizer", "debug_test.OnCuda"]
    return finder.unittests(classes, 60, PYTHON, **env)


@group()
def pools(finder: Finder) -> list[Test]:
    """Graphs, named pools, sharing and peers; with sleep and pinned"""
    return _pools_tests(finder, r"(?!Sleep|HostVisible|Pinned)")


@group(measures=True)
def mapping(finder: Finder) -> list[Test]:
    """The wall time of mapping on the traces, beside sim's estimate"""
    return _on_each_trace(finder, 90, "gpu_measure", "mapping")


@group(measures=True)
def pairs(_: Finder) -> list[Test]:
    """Time per allocation and free, beside cudaMalloc and cudaMallocAsync"""
    return [_whole("pairs", 60, "gpu_measure", "pairs")]


@group(measures=True)
def torch_pairs(finder: Finder) -> list[Test]:
    """torch.empty and its free, beside PyTorch's allocator"""
    _require_torch(finder)
    return [_whole("empty", 180, *PYTHON, "bench/torch_empty.py")]


@group()
def conformance(finder: Finder) -> list[Test]:
    """The rules of the device interface, and what it assumes of CUDA's streams"""
    return [
        _whole("devices", 30, "forebay", "devices"),
        _whole("check-device", 180, "forebay", "check-device", "cuda", "--hang_seconds", "60"),
        *finder.google_tests("gpu_test", r"CudaStreams\.", 30),
    ]


@group()
def reuse(finder: Finder) -> list[Test]:
    """Cross-stream reuse under kernels, and a control that must show corruption"""
    return finder.google_tests("gpu_test", r"(?!CudaStreams\.|Views\.|Overflow\.)", 60)


@group()
def views(finder: Finder) -> list[Test]:
    """Kernels write and read through views"""
    return finder.google_tests("gpu_test", r"Views\.", 60)


@group()
def examples(finder: Finder) -> list[Test]:
    """cuBLAS, cuDNN, cuRAND, NCCL and a captured graph, on Forebay's memory"""
    _require_the_runtime(finder)
    env = _with_nvidia_libraries()
    tests = []
    for example in sorted(Path("examples").iterdir()):
        if not (example.is_file() and os.access(example, os.X_OK)):
            continue
        libraries = finder.output_of("ldd", str(example), env=env)
        if missing := re.findall(r"(\S+) => not found", libraries):
            tests.append(_skipped(example.name, f"this machine lacks {', '.join(missing)}"))
        else:
            tests.append(_whole(example.name, 90, str(example), **env))
    if not tests:
        raise SkipError("the bundle was made with no CUDA toolkit")
    return tests


@group()
def python(finder: Finder) -> list[Test]:
    """The Python package, with NumPy, CuPy, Numba, RMM and DLPack"""
    _require_packages("numpy", "pytest")
    need_a_checkout = ("test_gpu_check.py", "test_installed.py", "test_report_page.py", "torch")
    options = [f"--build={Path.cwd()}", *(f"--ignore=tests/python/{n}" for n in need_a_checkout)]
    return finder.pytests("tests/python", options if finder.stand_in else [*options, "--gpu"], 90)


@group()
def torch(finder: Finder) -> list[Test]:
    """PyTorch's statistics, limits, streams, graphs, pools, snapshots and sharing"""
    others = {"__init__", "support", "distributed", "interposed", "sleep", "with_cupy"}
    modules = {path.stem for path in Path("tests/python/torch/cuda_cases").glob("*.py")} - others
    on_pages = _torch_cases(finder, sorted(modules))
    # These leave state behind in PyTorch, and the first of them the most.
    last = (".PinnedSettings.", ".FailedCapture.", ".graphs.")
    on_pages.sort(key=lambda test: [part in test.name for part in last])
    on_chunks = _torch_cases(finder, ["sharing"], FOREBAY_CONF="backing=chunks")
    return [
        *(test for test in on_pages if ".LegacyIpc." not in test.name),
        *(replace(test, name=f"{test.name} on chunks") for test in on_chunks),
    ]


@group()
def torch_ipc(finder: Finder) -> list[Test]:
    """Legacy IPC of tensors between processes, and a library's cudaMalloc, under --interpose"""
    launcher = (*PYTHON, "-m", "forebay", "--interpose")
    on_pages = [f"interposed.{name}" for name in ("Tensors", "GraphTensors", "Libraries")]
    return [
        *_torch_cases(finder, [*on_pages, "sharing.Sharing"], launcher),
        *_torch_cases(finder, ["interposed.OnChunks"], launcher, FOREBAY_CONF="backing=chunks"),
    ]


@group()
def torch_ranks(finder: Finder) -> list[Test]:
    """DDP, FSDP and a registered pool over NCCL, on one or two GPUs"""
    # Fails if the losses are not those of one process.
    _require_torch(finder)
    count = "import torch; print('ranks:', min(torch.cuda.device_count(), 2))"
    ranks = re.findall(r"ranks: (\d)", finder.output_of(*PYTHON, "-c", count))[0]
    torchrun = (*PYTHON, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}")
    return _torch_cases(finder, ["distributed"], torchrun)


@group()
def torch_cupy(finder: Finder) -> list[Test]:
    """PyTorch and CuPy take turns with the same memory"""
    _require_packages("cupy")
    return _torch_cases(finder, ["with_cupy"])


def _whole(name: str, seconds: float, /, *command: str, **env: str) -> Test:
    return Test(name, Program(command, seconds, env))


def _skipped(name: str, why: str) -> Test:
    return _whole(name, 10, "sh", "-c", 'echo "Skipped: $0"; exit 77', why)


def _require_packages(*names: str) -> None:
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise SkipError(f"python3 lacks {' and '.join(missing)}")


def _require_torch(finder: Finder) -> None:
    if finder.why_no_torch:
        raise SkipError(finder.why_no_torch)


def _require_the_runtime(finder: Finder) -> None:
    if finder.stand_in:
        raise SkipError("the stand-in driver cannot carry the real CUDA runtime")


def _with_nvidia_libraries() -> dict[str, str]:
    """Python's come before a toolkit's: PyTorch installs a whole set that belongs together."""
    folders = [os.environ["LD_LIBRARY_PATH"]]
    folders += [str(lib) for each in sys.path for lib in sorted(Path(each).glob("nvidia/*/lib"))]
    folders.append(f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/lib64")
    return {"LD_LIBRARY_PATH": os.pathsep.join(folders)}


def _compared_runs(finder: Finder, /, *arguments: str, **env: str) -> list[Test]:
    command = (*PYTHON, "preload/compare_runs.py", *arguments)
    cases = re.findall(r"(?m)^case of (\d+) s: (.+)", finder.output_of(*command, "--list"))
    _require_the_runtime(finder)  # only now, so that the listing is tested with no GPU
    # A case runs twice, and stops itself in time to say which of the two hung.
    return [_whole(name, 2 * int(each) + 10, *command, name, **env) for each, name in cases]


def _pools_tests(finder: Finder, suites: str) -> list[Test]:
    # A test that holds a stream gives up after ten seconds, and some hold four in turn. Without the
    # variable, a GPU that cannot be opened would mean skipped tests.
    tests = finder.google_tests("pools_test", rf"(?:{suites}).*/cuda", 60, FOREBAY_EXPECT_CUDA="1")
    if finder.stand_in:  # CTest runs them all on it, so one of each suite is enough
        return list({test.name.partition(".")[0]: test for test in tests}.values())
    return tests


def _measurements(finder: Finder, kind: str, seconds: float) -> list[Test]:
    names = re.findall(rf"(?m)^{kind} (.+)", finder.output_of("gpu_measure", "--list"))
    return [_whole(name, seconds, "gpu_measure", kind, name) for name in names]


def _on_each_trace(finder: Finder, seconds: float, *command: str) -> list[Test]:
    files = sorted(Path("traces").glob("resnet-train.csv.gz" if finder.stand_in else "*.csv.gz"))
    return [_whole(file.name.split(".")[0], seconds, *command, str(file)) for file in files]


def _torch_cases(
    finder: Finder, modules: list[str], under: tuple[str, ...] = PYTHON, /, **env: str
) -> list[Test]:
    _require_torch(finder)
    env["PYTHONPATH"] = f"{os.environ['PYTHONPATH']}:{Path('tests/python/torch').resolve()}"
    return finder.unittests([f"cuda_cases.{module}" for module in modules], 120, under, **env)
