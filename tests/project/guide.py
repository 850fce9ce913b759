"""Runs the commands that a guide of docs/guides shows, and holds the guide to what happens.

A `console` block has commands, each after "$ ", and lines of their output. Those lines must appear
in the real output, in order. "..." stands for anything. Numbers may differ, since they depend on
the release of PyTorch and on process ids, so each test asserts those that matter to its guide.

A `python`, `cpp` or `cmake` block must be a passage of a file in examples/guides.
"""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples/guides"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?: [KMG]iB| B\b|[KMG]\b)?")


def example_files():
    """Not what a reader's own runs have left beside them."""
    return [each for each in EXAMPLES.iterdir() if each.suffix in (".py", ".cpp", ".txt")]


def without_numbers(line):
    return " ".join(NUMBER.sub("0", line).split())


def first_missing(shown, output):
    """The first line of `shown` that the output lacks, or None."""
    remaining = map(without_numbers, output.splitlines())
    for line in shown.splitlines():
        if line.strip() in ("", "..."):
            continue
        pattern = ".*".join(map(re.escape, without_numbers(line).split("...")))
        if not any(re.fullmatch(pattern, each) for each in remaining):
            return line
    return None


def is_passage(code, source):
    """Whatever the depth at which the source has it."""
    lines, count = source.splitlines(keepends=True), code.count("\n")
    return any(textwrap.dedent("".join(lines[i : i + count])) == code for i in range(len(lines)))


def read_commands(text):
    """Returns each command with the output that is shown, after checking the other blocks."""
    sources = [each.read_text("utf-8") for each in example_files()]
    commands = []
    for language, body in BLOCK.findall(text):
        if language == "console":
            assert body.startswith("$ "), f"this output has no command:\n{body}"
            commands += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)
        else:
            assert language in ("python", "cpp", "cmake"), f"nothing checks this block:\n{body}"
            assert any(is_passage(body, each) for each in sources), f"no example has this:\n{body}"
    return commands


def follow(name, folder, variables):
    """Runs the guide in a copy of the examples. Returns a CompletedProcess for each command."""
    folder.mkdir()
    for each in example_files():
        shutil.copy(each, folder)
    # The machine's other jobs are neither asked for memory nor listed.
    alone = f"jobs_folder={folder}"
    results = []
    for command, shown in read_commands((ROOT / f"docs/guides/{name}.md").read_text("utf-8")):
        result = subprocess.run(
            ["bash", "-c", command.replace("FOREBAY_CONF=", f"FOREBAY_CONF={alone},")],
            cwd=folder,
            env=os.environ | variables | {"FOREBAY_CONF": alone, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        print(f"$ {command}\n{result.stdout}")  # to paste into the guide when the output changes
        missing = first_missing(shown, result.stdout)
        assert missing is None, f"{name}.md shows a line that `{command}` did not print:\n{missing}"
        results.append(result)
    return results
