"""A run from its start to its report, and the parts that its work is in."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import Awaitable, Iterator, Mapping
from decimal import Decimal
from typing import Any, Literal

from . import _shutdown
from ._current import Run, current, current_run
from ._ends import end_of_cancelled, end_of_failure
from ._errors import CheckpointNotSaved, RetryLater, RunCancelled
from ._grant import Grant
from ._lease import End, Lease
from ._signals import watch_sigterm
from ._waiting import Pending, running_loop

# For cancelled work to return and be reported. With the default grace, that is within 30 s.
TIME_TO_WIND_DOWN = 4.0


class GatedRun(Run):
    """Until it has begun it does nothing, so it can be made before a signature is checked."""

    def __init__(self, grant: Grant, grace_seconds: float) -> None:
        super().__init__()
        self.id, self.attempt, self.checkpoint = grant.id, grant.attempt, grant.checkpoint
        self.tenant, self.person, self.plan = grant.tenant, grant.person, grant.plan
        self.is_stop = grant.is_stop
        self.grant, self.lease = grant, Lease(grant, self._cancel)
        self.reported = threading.Event()
        # What is reported if nothing fails.
        self.verdict: Literal["done", "unhandled"] = "done"
        self._grace_seconds = grace_seconds
        self._shutdown_began_at: float | None = None
        self._lock = threading.Lock()
        # Those that are in its work, and whether each has been cancelled for it.
        self._tasks: dict[asyncio.Task[Any], bool] = {}
        # Those that are waiting in `add_cost`.
        self._spared: set[asyncio.Task[Any]] = set()
        # How many of the waiting messages the app's code has been given.
        self._messages_taken = 0
        self._errors: list[BaseException] = []
        # Whoever begins the run holds it open, until they call `release` or end a `part`.
        self._holds = 1

    @classmethod
    def of(cls, body: Mapping[str, Any], grace_seconds: float) -> "GatedRun | None":
        """None if no gate is waiting to hear of it, or the caller is already part of its run."""
        grant, outer = Grant.of(body), current_run()
        if grant is None or (isinstance(outer, GatedRun) and outer.grant.url == grant.url):
            return None
        return cls(grant, grace_seconds)

    def begin(self) -> Pending[bool]:
        """Take the run, once the signature is checked and before the request is answered.

        If this gives False, the answer must be 503 and no work may be done. Otherwise `release`
        must follow.
        """
        if not self._enlist():
            self._on_reported()
            return Pending.ready(False)
        confirmation = self.lease.confirm()
        self.lease.start(self._on_reported)
        return confirmation

    async def begin_async(self) -> bool:
        try:
            return await self.begin()
        except asyncio.CancelledError as cancellation:
            # The server has dropped the request. Left open, the run would be kept alive for nothing.
            self.release(cancellation)
            raise

    def begin_answered(self) -> bool:
        """As `begin`, for a request that has been answered. If it gives False, it is put off."""
        is_taken = self._enlist()
        if not is_taken:
            self.release(RetryLater(1, "the app is shutting down"))
        self.lease.start(self._on_reported)
        return is_taken

    def expect(self, parts: int) -> None:
        """Keep the run open until so many more parts have ended."""
        with self._lock:
            self._holds += parts

    def release(self, error: BaseException | None = None) -> None:
        with self._lock:
            if error is not None:
                self._errors.append(error)
            self._holds -= 1
            if self._holds == 0:
                self.lease.end(self._end())

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Make this the current run."""
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        """A part of the work, which releases one hold on the run as it ends."""
        failure = None
        try:
            with self.entered(), self._cancelling_the_task():
                # It may have waited for a thread.
                self.raise_if_cancelled()
                yield
        except BaseException as error:
            failure = error
            raise
        finally:
            self.release(failure)

    def save_checkpoint(self, value: Any) -> Awaitable[None]:
        try:
            text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
            text.encode()
        except (TypeError, ValueError) as error:
            raise CheckpointNotSaved("a checkpoint must be JSON") from error
        return self.lease.save(text).waited_within(self._hearing_refusals).wait_unless_async()

    @property
    def budget_left(self) -> float | None:
        return self.lease.spend.left

    def add_cost(self, amount: float | Decimal) -> Awaitable[None]:
        # Only once, since a loop that awaits nothing else must still be stopped.
        may_be_spared = running_loop() and self._cancellation.reason is None
        self.lease.spend.add(amount)
        report = self.lease.report_cost_if_due()
        if may_be_spared:
            report.waited_within(self._sparing_the_task)
        return report.wait_unless_async()

    def shut_down(self, grace_seconds: float | None) -> float:
        """Cancel the run unless it ends within the grace, which counts from the first call.

        Gives the time after which it is not worth waiting for. Work that goes on past that is not
        handed back, or its next run would overlap it. Its lease will lapse.
        """
        self._shutdown_began_at = self._shutdown_began_at or time.monotonic()
        self._grace_seconds = self._grace_seconds if grace_seconds is None else grace_seconds
        deadline = self._shutdown_began_at + self._grace_seconds
        self.lease.cancel_at(deadline, "shutdown")
        return deadline + TIME_TO_WIND_DOWN

    def _waiting_messages(self) -> Pending[list[Any]]:
        return self.lease.messages().waited_within(self._hearing_refusals)

    def _hand_over(self, waiting: list[Any]) -> list[Any]:
        with self._lock:
            # With no holds, its end has already said how many it took.
            fresh = waiting[self._messages_taken :] if self._holds else []
            self._messages_taken += len(fresh)
        return fresh

    @contextlib.contextmanager
    def _hearing_refusals(self) -> Iterator[None]:
        try:
            yield
        except RunCancelled:
            self._cancellation.is_heard = True
            raise

    @contextlib.contextmanager
    def _sparing_the_task(self) -> Iterator[None]:
        """A cost may be a turn's last act, so a spent budget cancels the task at its next wait."""
        task = asyncio.current_task()
        assert task
        self._spared.add(task)
        try:
            yield
        finally:
            self._spared.discard(task)
            if self._cancellation.reason == "over_budget":
                task.get_loop().call_soon(self._cancel_task, task)

    def _enlist(self) -> bool:
        watch_sigterm()
        # Only the gate knows which runs a stop ends, so each that it could end asks now.
        for other in _shutdown.underway.copy():
            if self.grant.may_stop(other.grant):
                other.lease.heartbeat_now()
        # A drain sets its flag and then looks for runs, so at least one of the two sees the other.
        _shutdown.underway.add(self)
        return not _shutdown.is_draining()

    def _on_reported(self) -> None:
        _shutdown.underway.discard(self)
        self.reported.set()

    def _end(self) -> End:
        error = next(iter(self._errors), None)
        finished = End(self.verdict)
        if self.verdict == "done" and self._messages_taken:
            finished.content.headers["X-Tidegate-Messages"] = str(self._messages_taken)
        if self._cancellation.reason is None:
            return finished if error is None else end_of_failure(error)
        ran_to_its_end = error is None and not self._cancellation.is_heard
        return end_of_cancelled(self._cancellation.error(), finished if ran_to_its_end else None)

    @contextlib.contextmanager
    def _cancelling_the_task(self) -> Iterator[None]:
        """The task may have other work, so the cancellation goes no further than this block."""
        task = asyncio.current_task() if running_loop() else None
        if task is None:
            yield
            return
        with self._lock:
            self._tasks[task] = False
        try:
            yield
        except asyncio.CancelledError as cancellation:
            if self._tasks[task] and task.cancelling() == 1:
                raise self._cancellation.error() from cancellation
            if task.cancelling():
                # A server that stops cancels every task. That is no fault of the event's.
                self._cancel("shutdown")
            raise
        else:
            # The same, if the app has caught that and returned quietly.
            if task.cancelling() and _shutdown.is_draining():
                self._cancellation.is_heard = True
                self._cancel("shutdown")
        finally:
            with self._lock:
                if self._tasks.pop(task):
                    task.uncancel()

    def _cancel(self, reason: str) -> None:
        with self._lock:
            if self._cancellation.reason is not None or self._holds == 0:
                return
            self._cancellation.reason = reason
            self._cancellation.set()
            for task in self._tasks:
                # Its loop may have been closed under it.
                with contextlib.suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(self._cancel_task, task)

    def _cancel_task(self, task: "asyncio.Task[Any]") -> None:
        is_spared = task in self._spared and self._cancellation.reason == "over_budget"
        # It may have left the run's work since, or have been cancelled already.
        if self._tasks.get(task) is False and not is_spared:
            self._tasks[task] = self._cancellation.is_heard = True
            task.cancel(str(self._cancellation.error()))
