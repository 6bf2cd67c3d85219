"""SIGTERM is held back while the runs drain, and then does whatever it would have done.

Python has one handler for a signal, and servers replace it as they start. So the helper puts its
own in front again whenever a run begins. Only the main thread may do that. In an app that serves on
other threads, a later handler therefore runs at once, and the drain happens as the process exits.
"""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _shutdown
from ._waiting import Pending, running_loop


def watch_sigterm() -> None:
    if threading.current_thread() is not threading.main_thread() or _shutdown.is_draining():
        return
    loop = running_loop()
    # A loop hears of a signal through a pipe, whatever Python's handler does. It has no public way
    # to tell what it would then call.
    on_the_loop = getattr(loop, "_signal_handlers", {}).get(signal.SIGTERM)
    if loop and on_the_loop:
        if not isinstance(on_the_loop._callback, _LoopHandler):
            loop.add_signal_handler(signal.SIGTERM, _LoopHandler(loop, on_the_loop._run))
        return
    previous = signal.getsignal(signal.SIGTERM)
    # None is a handler that was not set from Python, and so could not be called afterwards.
    if previous in (signal.SIG_IGN, None) or isinstance(previous, _Handler):
        return
    signal.signal(signal.SIGTERM, _Handler(previous))


class _Handler:
    def __init__(self, previous: Any) -> None:
        self.previous = previous
        self._is_waiting = False
        # Another kind of loop, such as uvloop's, cannot be held back. It cancels its tasks as it
        # stops, and that hands their runs back.
        self._may_wait = not isinstance(
            getattr(previous, "__self__", None), asyncio.AbstractEventLoop
        )

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _shutdown.refuse_new_runs()
        # If it is not, a later handler is calling the one that it replaced.
        is_installed = signal.getsignal(number) is self
        if is_installed and _shutdown.underway and self._may_wait:
            # This has interrupted the main thread, which the runs may need.
            if not self._is_waiting:
                self._is_waiting = True
                Pending.in_a_thread(self._signal_again_when_drained)
        elif callable(self.previous):
            self._is_waiting = False
            self.previous(number, frame)
        elif is_installed:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

    def _signal_again_when_drained(self) -> None:
        _shutdown.wait_for_runs()
        self._may_wait = False
        if self._is_waiting:
            # To the main thread, so that it wakes from whatever it is blocked in.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


class _LoopHandler:
    def __init__(self, loop: asyncio.AbstractEventLoop, previous: Callable[[], object]) -> None:
        self._loop, self._previous = loop, previous

    def __call__(self) -> None:
        _shutdown.refuse_new_runs()
        Pending.in_a_thread(self._pass_on_when_drained)

    def _pass_on_when_drained(self) -> None:
        _shutdown.wait_for_runs()
        self._loop.call_soon_threadsafe(self._previous)


def _step_aside() -> None:
    """A child is most likely a tool's, and `terminate()` must end it even during a long call to C."""
    if isinstance(handler := signal.getsignal(signal.SIGTERM), _Handler):
        signal.signal(signal.SIGTERM, handler.previous)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_step_aside)
