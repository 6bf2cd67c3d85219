"""A run as the app's code sees it."""

import threading
from collections.abc import Awaitable
from contextvars import ContextVar
from decimal import Decimal
from typing import Any, cast

from ._errors import RunCancelled
from ._spend import Spend
from ._waiting import Pending, running_loop


class Messages(list[dict[str, Any]], Awaitable[list[dict[str, Any]]]):
    """Only a type. A thread is given a list, and async code a coroutine that gives one."""


class _Cancellation(threading.Event):
    """It notes whether the app's code has learned that it is set.

    A handler that returns normally after a cancellation has either given up quietly, or was already
    past its last look, perhaps posting its answer. Only the second is done.
    """

    reason: str | None = None
    is_heard = False

    def error(self) -> RunCancelled:
        return RunCancelled(self.reason or "")

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        is_set = super().wait(timeout)
        if is_set:
            self.is_heard = True
        return is_set


class Run:
    """One run of one event. With no gate in front, it is never cancelled.

    Async code need not watch for that: its task is cancelled, as by `asyncio.timeout`. A thread
    cannot be interrupted, so it should call `raise_if_cancelled` between steps, or wait on
    `cancelled`.
    """

    id: str | None = None
    """The event's id. It is the same on each of its runs, so it can serve as an idempotency key."""
    attempt: int = 1
    """Above 1, an earlier run failed or was interrupted, and may have done some of the work."""
    tenant: str | None = None
    """The installation that the event came from, such as `slack:T0123`."""
    person: str | None = None
    """Whoever caused the event, if anyone did."""
    plan: str | None = None
    """The name of the tenant's plan, if it has one."""
    is_stop: bool = False
    """Whether the event is a stop, in any form, or an uninstall. A typed stop is not a prompt."""
    checkpoint: Any = None
    """What an earlier run of this event last saved."""

    def __init__(self) -> None:
        self._cancellation = _Cancellation()

    @property
    def cancelled(self) -> threading.Event:
        return self._cancellation

    def raise_if_cancelled(self) -> None:
        if self._cancellation.is_set():
            raise self._cancellation.error()

    def save_checkpoint(self, value: Any) -> Awaitable[None]:
        """Store up to 16 KiB of JSON for the event's next run. In async code, await it.

        It raises `CheckpointNotSaved`, or `RunCancelled` if the run is no longer wanted. With no
        gate in front it does nothing.
        """
        return Pending.ready(None)

    @property
    def budget_left(self) -> float | None:
        """What the gate last said is left, less what has been added since. None with no budget."""
        return None

    def add_cost(self, amount: float | Decimal) -> Awaitable[None]:
        """Add to what this run has cost. In async code, await it.

        If that uses up `budget_left`, it waits until the gate has been told, and the run is then
        cancelled if the budget is gone. It raises `TypeError` or `ValueError`, and adds nothing, if
        the amount is no finite number, is negative, or would take the total over 10,000,000. With
        no gate in front it only checks the amount.
        """
        Spend().add(amount)
        return Pending.ready(None)

    def take_messages(self) -> Messages:
        """The bodies of what this run's author has written since. In async code, await it.

        It gives each only once, oldest first. If the run succeeds, they get no run of their own. It
        gives none if there is no gate or it cannot be reached, and raises `RunCancelled` if the run
        is no longer wanted.
        """

        # They are handed over only once the caller has resumed, since it may be cancelled first.
        async def take() -> list[Any]:
            return self._hand_over(await self._waiting_messages())

        taken = take() if running_loop() else self._hand_over(self._waiting_messages().wait())
        return cast(Messages, taken)

    def _waiting_messages(self) -> Pending[list[Any]]:
        return Pending.ready([])

    def _hand_over(self, waiting: list[Any]) -> list[Any]:
        return waiting


current: ContextVar[Run] = ContextVar("tidegate_run")


def current_run() -> Run:
    """The run that the calling code is part of."""
    return current.get(None) or Run()
