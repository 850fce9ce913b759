"""An allocator is for good, so a test needs a process that has never used Forebay. Each is forked
from one server, which saves importing PyTorch again."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["pytest", "torch"])


def in_child(function, *arguments):
    # A child's own children would come from a server too, and are meant to be forks.
    with ProcessPoolExecutor(1, _SERVER, _prefer_fork) as child:
        return child.submit(function, *arguments).result()


def forked(test):
    """Runs a test, which takes no fixtures, in a child."""

    @functools.wraps(test)
    def wrapper():
        in_child(_call_unwrapped, wrapper)

    return wrapper


def _prefer_fork():
    multiprocessing.set_start_method("fork", force=True)


def _call_unwrapped(wrapper):
    wrapper.__wrapped__()
