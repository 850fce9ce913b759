"""The record of one run, as it is saved in JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

Figures = dict[str, float]
Row = dict[str, Figures]  # by trace or other workload; a cell whose program failed is absent
Grid = dict[str, Row]  # by allocator, or by Forebay's settings


@dataclass
class Result:
    setting: str  # the date, the commit and the machine, in words
    traces: Row = field(default_factory=dict)
    tables: dict[str, Grid] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Result":
        return Result(**json.loads(path.read_text()))
