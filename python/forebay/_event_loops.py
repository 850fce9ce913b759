"""Finds where each step of an asyncio task begins and ends; _scopes.py says why.

asyncio has no hook for that. But every kind of task, on every kind of loop, has its next step run
through the loop's call_soon(). So once a scope is entered on a loop, that loop object gets methods
that wrap each callback in a Step. A loop on which no scope is entered is never touched.

Before Python 3.12, if the step that enters a loop's first scope is the last of its turn, the scope
stays on the thread until the next turn begins.
"""

import asyncio
import gc
import sys
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import cache, partial
from typing import Any

from forebay._scopes import Step

Loop = asyncio.AbstractEventLoop


def running_step() -> Step | None:
    """The step that the caller is part of, or None if it has its thread to itself."""
    loop = asyncio._get_running_loop()
    task = asyncio.current_task(loop) if loop else None
    step = Step.current()
    if step and step.loop is loop and (task is None or step.owner is task):
        return step
    if loop is None:
        return None

    # This step was not wrapped: it was queued before the loop's first scope, or started eagerly.
    _wrap_callbacks(loop)
    step = Step(loop, task)
    _call_next(loop, step.end)
    if task:
        _end_step_at_suspension(task)
    return step


# ---- Steps that are yet to be queued ----


class _AsStep:
    """A callback that runs in the scopes of its context."""

    __slots__ = ("__wrapped__", "_loop")

    def __init__(self, loop: Loop | None, callback: Callable[..., object]) -> None:
        self._loop, self.__wrapped__ = loop, callback

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        step = Step(self._loop, getattr(self.__wrapped__, "__self__", None))
        try:
            step.attach_listed()
            return self.__wrapped__(*arguments, **keywords)
        finally:
            step.end()

    # With these, asyncio's warnings and errors still name the real callback or task.
    def __getattr__(self, name: str) -> object:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _wrap_callbacks(loop: Any) -> None:
    if hasattr(loop, "_forebay_wraps_callbacks"):
        return
    loop._forebay_wraps_callbacks = True

    def as_step(callback: Callable[..., object]) -> Callable[..., object]:
        # One of these methods may call another.
        return callback if isinstance(callback, _AsStep) else _AsStep(loop, callback)

    def soon(method: Any, callback: Any, *arguments: object, **options: object) -> object:
        return method(as_step(callback), *arguments, **options)

    def at(method: Any, when: float, callback: Any, *arguments: object, **options: Any) -> object:
        return method(when, as_step(callback), *arguments, **options)

    def later(method: Any, delay: float, callback: Any, *arguments: object, **options: Any) -> Any:
        return method(delay, as_step(callback), *arguments, **options)

    def in_executor(method: Any, executor: object, func: Any, *arguments: object) -> object:
        # asyncio.to_thread() passes partial(context.run, function, ...). Other work has no context,
        # and may have to be pickled.
        run = func.func if isinstance(func, partial) and func.args else None
        if run and isinstance(getattr(run, "__self__", None), Context):
            func = partial(run, _AsStep(None, func.args[0]), *func.args[1:], **func.keywords)
        return method(executor, func, *arguments)

    loop.call_soon = partial(soon, loop.call_soon)
    loop.call_soon_threadsafe = partial(soon, loop.call_soon_threadsafe)
    loop.call_at = partial(at, loop.call_at)
    loop.call_later = partial(later, loop.call_later)
    loop.run_in_executor = partial(in_executor, loop.run_in_executor)


# ---- The step that is running already ----


def _call_next(loop: Loop, callback: Callable[[], None]) -> None:
    """Has the loop call `callback` before the others that are ready, and once more after them."""
    handle = loop.call_soon(callback)
    # asyncio's loops and uvloop keep what is ready in a deque. uvloop's is not an attribute.
    for part in getattr(loop, "_ready", None), *gc.get_referents(loop):
        if isinstance(part, deque):
            part.appendleft(handle)
            return


def _end_step_at_suspension(task: "asyncio.Task[Any]") -> None:
    """An eager task suspends into the task that made it, and not into the loop. Python 3.12, which
    brought such tasks, can also report that moment."""
    if sys.version_info >= (3, 12):
        code, tool = getattr(task.get_coro(), "cr_code", None), _monitoring_tool()
        if code and tool is not None:
            sys.monitoring.set_local_events(tool, code, sys.monitoring.events.PY_YIELD)


if sys.version_info >= (3, 12):

    @cache
    def _monitoring_tool() -> int | None:
        for tool in 4, 3:  # the ids that are not set aside for debuggers, profilers and the like
            if sys.monitoring.get_tool(tool) is None:
                sys.monitoring.use_tool_id(tool, "forebay")
                sys.monitoring.register_callback(tool, sys.monitoring.events.PY_YIELD, _suspending)
                return tool
        return None

    def _suspending(*_where: object) -> None:
        step = Step.current()
        loop = asyncio._get_running_loop()
        if step and loop and step.owner and step.owner is asyncio.current_task(loop):
            step.end()
