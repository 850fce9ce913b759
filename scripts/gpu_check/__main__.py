"""Runs all that needs a real GPU, from a bundle that needs no network. See docs/gpu-check.md.

gpu-check.sh bundle [--from BUILD_DIR]    make the bundle; with --from, build nothing
gpu-check.sh next [GROUP...]              run what has not passed on a GPU, for under 9 minutes
gpu-check.sh [GROUP...]                   run those groups, or all of them
gpu-check.sh record [FILE...]             add another machine's results to the checkout's

The output is GROUP.txt (for next, one next.txt) with the end of each test's output, summary.txt,
and gpu-results.json, which is saved after every test. On the stand-in that last file is named
stand-in-results.json.
"""

import argparse
import math
import os
import signal
import sys
import time
from pathlib import Path

from . import CheckError, account, bundle, machine
from .groups import GROUPS, Group
from .journal import Journal
from .results import Results
from .schedule import Schedule
from .supervisor import Report, Supervisor

HERE = Path(__file__).resolve().parents[1]  # scripts/ in a checkout, or else a bundle
CHECKOUT = None if bundle.is_bundle(HERE) else HERE.parent
RESULTS = (CHECKOUT / "docs" if CHECKOUT else HERE) / bundle.RESULTS_FILE
# What is left of nine minutes is for killing the last test, which can take a few seconds.
SECONDS_FOR_NEXT = 520


def parse_arguments() -> argparse.Namespace:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        "gpu-check.sh", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("words", nargs="*", help=argparse.SUPPRESS)
    add("--list", action="store_true", help="name the groups, the most valuable first")
    add("--from", dest="build", type=folder, metavar="DIR", help="CMake's folder, for bundle")
    add("--bundle", type=folder, metavar="DIR", help="where it is (default: build/gpu-bundle)")
    add("--out", type=folder, metavar="DIR", help="for the output (default: $OUT, or the bundle's)")
    add("--seconds", type=float, metavar="N", help=f"for next (default: {SECONDS_FOR_NEXT})")
    add("--stand-in", action="store_true", help="use the stand-in driver even if there is a GPU")
    parser.set_defaults(
        bundle=CHECKOUT / "build/gpu-bundle" if CHECKOUT else HERE, out=os.getenv("OUT") or None
    )
    return parser.parse_intermixed_args()


def choose_groups(names: list[str]) -> list[Group]:
    chosen = []
    for name in names:
        named = [group for group in GROUPS if name in (group.name, group.part_of)]
        if not named:
            raise CheckError(f"no group is named {name}; try --list")
        chosen += named
    return list(dict.fromkeys(chosen)) or GROUPS


def keep(results: Results) -> None:
    """For the next run, and in a checkout for the manual too."""
    results.save(RESULTS)
    if CHECKOUT:
        page = CHECKOUT / "docs/gpu-check.md"
        page.write_text(account.update(page.read_text("utf-8"), results), "utf-8")


def record(files: list[str], bundle_folder: Path) -> None:
    results = Results.load(RESULTS)
    for file in files:
        results.absorb(Results.load(Path(file)))
    keep(results)
    if bundle.is_bundle(bundle_folder):
        results.save(bundle_folder / bundle.RESULTS_FILE)


def check(groups: list[Group], only_next: bool, args: argparse.Namespace) -> bool:
    """Returns whether nothing failed."""
    seconds = SECONDS_FOR_NEXT if args.seconds is None else args.seconds
    supervisor = Supervisor(time.monotonic() + seconds if only_next else math.inf)
    out = args.out or args.bundle / bundle.OUTPUT
    with machine.prepare(args.bundle, out, args.stand_in) as run:
        # The stand-in's results stay in a file of their own, from which its `next` goes on.
        copy = out / ("stand-in-results.json" if run.stand_in else bundle.RESULTS_FILE)
        results = Results.load(copy if run.stand_in and only_next and copy.exists() else RESULTS)
        results.runs.append(run)
        # Some machines hand back only a few files.
        journal = Journal(out, run, one_file="next.txt" if only_next else "")

        def on_report(group: Group, report: Report) -> None:
            journal.add(group, report)
            results.save(copy)  # after each test, since the machine may be taken away

        schedule, ending = Schedule(results, supervisor, on_report), ""
        try:
            if not only_next:
                schedule.run_all(groups)
            elif not schedule.run_next(groups):
                ending = "The time is up. Run it again, and it goes on with the rest.\n"
        finally:
            results.save(copy)
            if not run.stand_in:
                ending += f"From another machine, bring {copy.name} to `gpu-check.sh record`."
            journal.summarise(ending)
            if not run.stand_in:
                keep(results)
    return not journal.has_failures


def main() -> int:
    args = parse_arguments()
    # Unwinding kills the test that is running, and keeps the results so far.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    match args.words:
        case _ if args.list:
            print(*(f"{group.name:16}{group.summary}" for group in GROUPS), sep="\n")
        case ["bundle"]:
            if CHECKOUT is None:
                raise CheckError("only a checkout can make a bundle")
            bundle.make(args.bundle, CHECKOUT, args.build or bundle.build_programs(CHECKOUT))
            if not args.build:  # which promises to build and fetch nothing
                bundle.add_memory_saver(args.bundle, CHECKOUT)
        case ["record", *files]:
            record(files, args.bundle)
        case ["next", *names]:
            return 0 if check(choose_groups(names), True, args) else 1
        case names:
            return 0 if check(choose_groups(names), False, args) else 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
