"""A run as the app's code sees it, and the parts that its work is in."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from ._errors import RunCancelled
from ._lease import Grant, Lease


class Run:
    """One run of one event. With no gate in front, it is never cancelled.

    Async code need not look at it: its task is cancelled. A thread cannot be interrupted, so it
    should call `raise_if_cancelled` between steps, or wait on `cancelled`.
    """

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._reason = ""

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise RunCancelled(self._reason)


_current: ContextVar[Run] = ContextVar("tidegate_run")


def current_run() -> Run:
    """The run that the calling code is part of."""
    return _current.get(None) or Run()


@contextlib.contextmanager
def run_gated(body: Mapping[str, Any]) -> Iterator[Run]:
    """For any other framework, sync or async. Reports on the work in its block.

    `body` is the request's parsed body, whose signature you must have checked.
    """
    run = GatedRun.of(body)
    if run is None:
        yield Run()
        return
    run.start(parts=1)
    with run.part():
        yield run


class GatedRun(Run):
    def __init__(self, grant: Grant) -> None:
        super().__init__()
        self.lease = Lease(grant, self._cancel)
        self._lock = threading.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._errors: list[BaseException] = []
        self._parts_left = 0
        self.has_started = False

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "GatedRun | None":
        grant = Grant.of(body)
        return cls(grant) if grant else None

    def start(self, parts: int) -> None:
        """The run ends when so many parts have."""
        self.has_started, self._parts_left = True, parts
        self.lease.start()
        if parts == 0:
            self.lease.end(None)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        token, tasks = _current.set(self), _running_tasks()
        with self._lock:
            self._tasks |= tasks
        try:
            # It may have waited for a thread.
            self.raise_if_cancelled()
            yield
        except BaseException as error:
            self._errors.append(error)
            raise
        finally:
            _current.reset(token)
            with self._lock:
                self._tasks -= tasks
                self._parts_left -= 1
                if self._parts_left == 0:
                    # Work that returns quietly on a cancellation has not been done.
                    cancellation = RunCancelled(self._reason) if self.cancelled.is_set() else None
                    self.lease.end(cancellation or next(iter(self._errors), None))

    def _cancel(self, reason: str) -> None:
        with self._lock:
            if self.cancelled.is_set() or self._parts_left == 0:
                return
            self._reason = reason
            self.cancelled.set()
            for task in self._tasks:
                task.get_loop().call_soon_threadsafe(self._cancel_task, task)

    def _cancel_task(self, task: "asyncio.Task[Any]") -> None:
        # It may have left the run's work since.
        if task in self._tasks:
            task.cancel(str(RunCancelled(self._reason)))


def _running_tasks() -> "set[asyncio.Task[Any]]":
    """The caller's own task, if it is in one."""
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return set()
    return {task} if task else set()
