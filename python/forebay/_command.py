"""The `forebay` command, which is a native program inside the package."""

import os
import signal
import sys

from forebay._native import LIBRARY_PATH


def main() -> None:
    program = LIBRARY_PATH.parents[1] / "bin/forebay"
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"forebay: cannot run {program}: {error.strerror}")
