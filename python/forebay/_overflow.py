"""Overflow to host memory: who may have it, and bringing it back."""

import contextlib
import threading
from collections.abc import Iterator
from ctypes import c_int32, c_uint64

from forebay import _scopes
from forebay._device import Device
from forebay._native import library


def rebalance(device: str | Device | None = None) -> int:
    """Brings overflowed pages back to the device, at the same addresses, as far as it has room.
    Returns the bytes that are still overflowed. None is the thread's current GPU.

    It waits for the device. Until it returns, no other thread may queue work on the memory.
    """
    remaining = c_uint64()
    library().forebay_rebalance(Device(device), remaining)
    return remaining.value


@contextlib.contextmanager
def allow_overflow(allowed: bool) -> Iterator[None]:
    """Says whether what this thread or asyncio task allocates within the block may overflow.
    Forbid it around code that catches running out on purpose. True only undoes an outer False: it
    is the option `overflow` that turns the feature on.

    Unlike other scopes, it does not end everywhere at once. Another thread that is in it stays so
    until its task or callback is suspended or done, or until it next enters or leaves such a scope.
    """
    with _scopes.entered(_Permission(allowed)):
        yield


class _Permission:
    """A scope over forebay_allow_overflow, which is one flag for each thread.

    Tasks and generators leave scopes in any order. If each restored the value that it had found,
    the last to leave could restore another's False for good. So the thread lists its scopes, and
    the flag follows the innermost.
    """

    def __init__(self, allowed: bool) -> None:
        self.allowed = bool(allowed)
        self.is_open = True

    def attach(self) -> None:
        _thread.follow([*_thread.attached, self])

    def detach(self) -> None:
        rest = _thread.attached[::-1]
        if self in rest:
            rest.remove(self)
        _thread.follow(rest[::-1])

    def end(self) -> None:
        self.is_open = False
        _thread.follow(_thread.attached)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.attached: list[_Permission] = []  # outermost first
        self._outside = c_int32()  # the flag as it was before the first of them

    def follow(self, scopes: list[_Permission]) -> None:
        before, self.attached = self.attached, [scope for scope in scopes if scope.is_open]
        if self.attached:
            innermost = self.attached[-1]
            library().forebay_allow_overflow(innermost.allowed, None if before else self._outside)
        elif before:
            library().forebay_allow_overflow(self._outside, None)


_thread = _Thread()
