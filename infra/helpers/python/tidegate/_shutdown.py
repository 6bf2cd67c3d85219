"""What happens to the runs under way when the process is told to stop."""

import atexit
import concurrent.futures.thread  # Its hook at exit must be registered before ours.
import os
import threading
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from ._waiting import Pending, running_loop

if TYPE_CHECKING:
    from ._run import GatedRun

DEFAULT_GRACE_SECONDS = 25.0
# How often a drain looks whether another has changed the grace.
LOOK_EVERY = 0.25

# Every run of this process that has begun, until its end has been sent.
underway: set["GatedRun"] = set()
_is_draining = False


def drain(grace_seconds: float | None = None) -> Awaitable[None]:
    """Refuse new runs, let those under way finish within the grace, and hand back the rest.

    It returns when all are reported, and at most 4 s after the grace. In async code, await it.
    """
    if grace_seconds is not None:
        check_grace(grace_seconds)
    refuse_new_runs()
    for run in underway.copy():
        run.shut_down(grace_seconds)
    if running_loop():
        return Pending.in_a_thread(wait_for_runs)
    wait_for_runs()
    return Pending.ready(None)


def check_grace(seconds: float) -> float:
    if not seconds >= 0:
        raise ValueError("grace_seconds must be 0 or more")
    return seconds


def is_draining() -> bool:
    return _is_draining


def refuse_new_runs() -> None:
    """It takes no lock, so a signal's handler can call it."""
    global _is_draining
    _is_draining = True


def wait_for_runs() -> None:
    while awaited := [run for run in underway.copy() if run.shut_down(None) > time.monotonic()]:
        awaited[0].reported.wait(LOOK_EVERY)


def _drain_at_exit() -> None:
    if is_draining() or not _has_a_thread_of_its_own():
        refuse_new_runs()
        wait_for_runs()


def _has_a_thread_of_its_own() -> bool:
    """An app can leave its server on a thread, and outlive its main one."""
    pooled = getattr(concurrent.futures.thread, "_threads_queues", ())
    others = [it for it in threading.enumerate() if it is not threading.main_thread()]
    return any(not (it.daemon or it.name == "tidegate" or it in pooled) for it in others)


# Before `atexit` has its turn, Python waits for every listener's thread, however long they take. So
# this uses the earlier hook by which thread pools do that.
getattr(threading, "_register_atexit", atexit.register)(_drain_at_exit)
if hasattr(os, "register_at_fork"):
    # A child has none of the threads that would report on its parent's runs.
    os.register_at_fork(after_in_child=underway.clear)
