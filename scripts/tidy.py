#!/usr/bin/env python3
"""Runs clang-tidy for scripts/lint.sh. Usage: tidy.py CLANG_TIDY JOBS BUILD_DIR SOURCE...

Most of clang-tidy's time goes on headers, so two things are shared. Third-party headers are
precompiled, and the checks that see every file alike run once for each unity batch.
The others run on each source alone, which also shows that it compiles alone.
"""

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

# These look only at the main file, or would judge a source by its neighbours in the batch.
ALONE = [
    "clang-analyzer-*",
    "bugprone-forward-declaration-namespace",
    "bugprone-suspicious-include",
    "misc-unused-alias-decls",
    "misc-unused-using-decls",
    "misc-use-anonymous-namespace",
    "misc-use-internal-linkage",
    "modernize-deprecated-headers",
    "modernize-macro-to-enum",
    "modernize-redundant-void-arg",
    "readability-duplicate-include",
    "readability-redundant-declaration",
    "readability-redundant-preprocessor",
]

# A run gets the first of these that its sources include in full, so none hides a missing include.
Prelude = tuple[str, ...]
STATUS = ("absl/status/status.h", "absl/status/statusor.h", "absl/strings/str_format.h")
CONTAINERS = tuple(
    f"absl/container/{name}.h"
    for name in ("btree_map", "flat_hash_map", "flat_hash_set", "inlined_vector")
)
PRELUDES: list[Prelude] = [
    (*STATUS, "gmock/gmock.h"),
    (*STATUS, "gtest/gtest.h"),
    ("gmock/gmock.h",),
    (*STATUS, *CONTAINERS, "deque", "functional", "mutex", "set", "shared_mutex", "thread"),
    (*STATUS, "absl/container/flat_hash_map.h"),
    STATUS,
]
RUNS_THAT_REPAY_A_PRELUDE = 3
SOURCES_THAT_REPAY_A_BATCH = 3

# What a precompiled header and its users must agree on.
COMMON_FLAGS = ["-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"]
STANDARD = "-std=c++20"
INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)


@dataclass
class Run:
    sources: list[Path]
    flags: list[str]
    checks: list[str]  # applied over those of .clang-tidy

    def prelude(self) -> Prelude | None:
        if STANDARD not in self.flags:
            return None
        headers = set().union(*map(headers_of, self.sources))
        return next((prelude for prelude in PRELUDES if headers.issuperset(prelude)), None)


@cache
def includes_of(file: Path) -> list[str]:
    return INCLUDE.findall(file.read_text("utf-8"))


def headers_of(source: Path) -> set[str]:
    """What a source includes, itself or through the project's headers."""
    found: set[str] = set()
    pending = [source]
    while pending:
        for header in set(includes_of(pending.pop())) - found:
            found.add(header)
            pending += filter(Path.is_file, [Path(header), Path("include", header)])
    return found


@cache
def checks_in(clang_tidy: str, folder: Path) -> list[str]:
    command = [clang_tidy, "--list-checks", str(folder / "any.cpp"), "--"]
    return subprocess.check_output(command, text=True).splitlines()[1:]


def plan(clang_tidy: str, build: Path, wanted: set[Path]) -> list[Run]:
    runs = []
    for entry in json.loads((build / "compile_commands.json").read_text("utf-8")):
        file = Path(entry["file"])
        batch = map(Path, includes_of(file)) if file.parent.name == "Unity" else [file]
        sources = [source for source in batch if source in wanted]
        wanted = wanted.difference(sources)
        words = shlex.split(entry["command"])
        flags = words[1 : words.index("-o")] + COMMON_FLAGS
        if len(sources) < SOURCES_THAT_REPAY_A_BATCH:
            runs += [Run([source], flags, []) for source in sources]
        else:
            runs.append(Run(sources, flags, [f"-{check}" for check in ALONE]))
            for source in sources:
                enabled = map(str.strip, checks_in(clang_tidy, source.parent))
                alone = [name for name in enabled if any(fnmatch(name, glob) for glob in ALONE)]
                runs.append(Run([source], flags, ["-*", *alone]))
    return sorted(runs, key=lambda run: -len(run.sources))


def precompile(clang_tidy: str, build: Path, prelude: Prelude, flags: list[str]) -> Path:
    header = build / f"prelude-{PRELUDES.index(prelude)}.h"
    header.write_text("".join(f"#include <{name}>\n" for name in prelude), "utf-8")
    compiler = clang_tidy.replace("clang-tidy", "clang++")
    # clang-tidy defines __clang_analyzer__, which headers may test.
    options = ["-Xclang", "-setup-static-analyzer", "-fpch-instantiate-templates"]
    flags = [flag for flag in flags if not flag.startswith("-D")] + COMMON_FLAGS
    output = header.with_suffix(".pch")
    subprocess.run([compiler, *flags, *options, "-xc++-header", header, "-o", output], check=True)
    return output


def findings_of(clang_tidy: str, run: Run, precompiled: Path | None) -> list[str]:
    *earlier, last = run.sources
    flags = [*run.flags, "-fno-caret-diagnostics"]  # drops the count of hidden warnings
    if precompiled:
        flags += ["-include-pch", str(precompiled)]
    flags += [f"-include{source}" for source in earlier]
    command = [clang_tidy, "--quiet", f"--checks={','.join(run.checks)}", str(last), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return []
    output = result.stdout or f"{last}: {clang_tidy} failed\n{result.stderr}"
    return re.split(r"\n(?=\S+ error: )", output.rstrip())


def main() -> None:
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    clang_tidy, jobs, build = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]).absolute()
    wanted = {Path(name).absolute() for name in sys.argv[4:]}
    runs = plan(clang_tidy, build, wanted)

    # A header's finding comes from each run that includes it, and is shown once.
    shown: set[str] = set()
    for source in sorted(wanted.difference(*(run.sources for run in runs))):
        name = source.relative_to(Path.cwd())
        if name.parts[0] == "bench":
            print(f"skipped {name}: it needs a peer's headers, which are not installed")
        elif "torch" in name.parts:
            print(f"left {name} to scripts/tidy-torch.sh")
        elif name.stem in ("sycl_module", "sycl_test", "header_check"):
            print(f"skipped {name}: it needs the headers that scripts/setup-devices.sh installs")
        else:
            shown.add(f"{name}: no target compiles it")
    print(*shown, sep="\n", end="\n" if shown else "", flush=True)

    uses = Counter(run.prelude() for run in runs)
    flags = {run.prelude(): run.flags for run in runs}
    with ThreadPoolExecutor(jobs) as pool:
        precompiled = {
            prelude: pool.submit(precompile, clang_tidy, build, prelude, flags[prelude])
            for prelude in PRELUDES
            if uses[prelude] >= RUNS_THAT_REPAY_A_PRELUDE
        }

        def check(run: Run) -> list[str]:
            header = precompiled.get(run.prelude() or ())
            return findings_of(clang_tidy, run, header.result() if header else None)

        for findings in pool.map(check, runs):
            for finding in findings:
                if finding not in shown:
                    shown.add(finding)
                    print(finding, flush=True)
    sys.exit(1 if shown else 0)


if __name__ == "__main__":
    main()
