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

    Async code need not look at it: its task is cancelled, as by `asyncio.timeout`. A thread cannot
    be interrupted, so it should call `raise_if_cancelled` between steps, or wait on `cancelled`.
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

    `body` is the request's parsed body, whose signature you must have checked. If the run's task is
    cancelled by the gate, the block raises `RunCancelled`.
    """
    run = GatedRun.of(body)
    if run is None:
        yield current_run()
        return
    run.start(parts=1)
    with run.part():
        yield run


class GatedRun(Run):
    def __init__(self, grant: Grant) -> None:
        super().__init__()
        self.lease = Lease(grant, self._cancel)
        self._lock = threading.Lock()
        # Those that are in its work, and whether each has been cancelled for it.
        self._tasks: dict[asyncio.Task[Any], bool] = {}
        self._errors: list[BaseException] = []
        self._parts_left = 0
        self.has_started = False

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "GatedRun | None":
        """None if no gate is waiting to hear of it, or the caller is already part of its run."""
        grant, outer = Grant.of(body), current_run()
        is_nested = isinstance(outer, GatedRun) and outer.lease.grant == grant
        return cls(grant) if grant and not is_nested else None

    def start(self, parts: int) -> None:
        """The run ends when so many parts have."""
        self.has_started, self._parts_left = True, parts
        self.lease.start()

    def end_at_once(self, error: Exception | None) -> None:
        self.start(parts=0)
        self.lease.end(error)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with self._cancelling_the_task():
                # It may have waited for a thread.
                self.raise_if_cancelled()
                yield
        except BaseException as error:
            self._errors.append(error)
            raise
        finally:
            _current.reset(token)
            with self._lock:
                self._parts_left -= 1
                if self._parts_left == 0:
                    # Work that returns quietly on a cancellation has not been done.
                    cancellation = RunCancelled(self._reason) if self.cancelled.is_set() else None
                    self.lease.end(cancellation or next(iter(self._errors), None))

    @contextlib.contextmanager
    def _cancelling_the_task(self) -> Iterator[None]:
        """The task may have other work, so the cancellation goes no further than this block."""
        task = _current_task()
        if task is None:
            yield
            return
        with self._lock:
            self._tasks[task] = False
        try:
            yield
        except asyncio.CancelledError as cancellation:
            if self._tasks[task] and task.cancelling() == 1:
                raise RunCancelled(self._reason) from cancellation
            raise
        finally:
            with self._lock:
                if self._tasks.pop(task):
                    task.uncancel()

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
            self._tasks[task] = True
            task.cancel(str(RunCancelled(self._reason)))


def _current_task() -> "asyncio.Task[Any] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:
        return None
