"""Takes an optimizer's step for the end of a training step."""

import weakref

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from forebay._steps import step_by_default


class _Leader:
    """A program may have several optimizers, even one for each parameter. A mark from each would
    cut a step into unlike pieces, so only one of them marks: the first, for as long as it keeps up.
    """

    def __init__(self) -> None:
        self._leader: weakref.ref[object] | None = None
        self._stepped_since: set[int] = set()

    def note_step(self, optimizer: object) -> None:
        leader = self._leader() if self._leader else None
        if leader is None or leader is optimizer or id(optimizer) in self._stepped_since:
            self._leader = weakref.ref(optimizer)
            self._stepped_since.clear()
            step_by_default()
        else:
            self._stepped_since.add(id(optimizer))


_leader = _Leader()


def _after_step(optimizer: object, _args: object, _kwargs: object) -> None:
    # torch.compile cannot trace a call into C, and would break its graph there.
    if not torch.compiler.is_compiling():
        _leader.note_step(optimizer)


def mark_steps() -> None:
    register_optimizer_step_post_hook(_after_step)
