"""Marks the rounds of a program's main loop in its recording, so that a report can tell a leak."""

from forebay._native import library

_program_marks_steps = False


def step() -> None:
    """Marks the end of a step in the recording and the flight file. Without either it does nothing.

    PyTorch's optimizers mark steps by themselves, until the program first calls this.
    """
    global _program_marks_steps
    _program_marks_steps = True
    library().forebay_step()


def step_by_default() -> None:
    """For a framework's guess at where a step ends. The program knows better."""
    if not _program_marks_steps:
        library().forebay_step()
