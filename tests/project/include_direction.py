#!/usr/bin/env python3
"""Checks that includes run downward. Usage: include_direction.py ROOT"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A room may include its own headers, and those of the rooms below it.
ROOMS = ["device", "policies", "stats", "allocator", "trace", "stress", "include", "preload"]
ROOMS += ["cli", "python", "examples", "bench", "tests"]
# Users get these without the rest of the tree.
PUBLIC_ROOMS = {"include", "preload", "python", "examples"}

SOURCE_SUFFIXES = {".c", ".cpp", ".cu", ".h", ".hpp"}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(room: str, header: str) -> str | None:
    """Why a file in `room` may not include `header`, or None if it may."""
    parts = header.split("/")
    if ".." in parts:
        return "includes start at the repository's root"
    target = "include" if parts[0] == "forebay" else parts[0]
    if target == "include" and header.endswith((".h", "/plugin.hpp")):
        return None  # the C headers only declare, and a plug-in's calls nothing of Forebay's
    if target == room or target not in ROOMS:
        return None
    if room in PUBLIC_ROOMS and target != "include":
        return f"{room}/ may use only public headers"
    if ROOMS.index(target) > ROOMS.index(room):
        return f"{target}/ is not below {room}/"
    return None


def sources_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in SOURCE_SUFFIXES)


def violations(root: Path) -> Iterator[str]:
    for folder in sorted(root.iterdir()):
        if folder.name.startswith((".", "build")) or (folder / "CMakeCache.txt").exists():
            continue
        sources = sources_in(folder)
        if sources and folder.name not in ROOMS:
            yield f"{folder.name}/ has sources, but no place in ROOMS"
            continue
        for source in sources:
            for number, line in enumerate(source.read_text("utf-8").splitlines(), 1):
                include = INCLUDE.match(line)
                if include and (reason := objection(folder.name, include[1])):
                    yield f"{source.relative_to(root)}:{number}: {include[1]}: {reason}"


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    if not any(sources_in(root / room) for room in ROOMS):
        sys.exit(f"{root} holds none of Forebay's sources")
    if found := list(violations(root)):
        sys.exit("\n".join(found))
    print("Includes run downward.")


if __name__ == "__main__":
    main()
