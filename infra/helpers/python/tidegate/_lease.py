"""One run's dealings with the gate: heartbeats, and then its end.

They have a thread of their own, so a listener that blocks does not pass for a crash.
"""

import atexit
import json
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import PermanentFailure, RetryLater
from ._post import Answer, Content, post

HEARTBEATS_IN_A_LEASE = 3
# The rest of the lease is for the work to wind down in.
USABLE_SHARE = 0.9
LONGEST_ERROR = 1000

_underway: set["Lease"] = set()


@dataclass(frozen=True)
class Grant:
    """The body's `tidegate` member."""

    callback: str
    lease_seconds: float
    timeout_seconds: float
    is_stop: bool
    conversation: str | None

    @classmethod
    def of(cls, body: Mapping[str, Any]) -> "Grant | None":
        """None if no gate is waiting to hear about this body."""
        try:
            member = body["tidegate"]
            member = json.loads(member) if isinstance(member, str) else member
            times = float(member["lease_seconds"]), float(member["timeout_seconds"])
            stop = bool(member.get("is_stop")), member.get("conversation")
            return cls(str(member["callback"]), *times, *stop)
        except (KeyError, OverflowError, TypeError, ValueError):
            return None


class Lease:
    """Until `start` it does nothing, so it can be made before a signature is checked."""

    def __init__(self, grant: Grant, cancel: Callable[[str], None]) -> None:
        self.grant, self._cancel = grant, cancel
        self._renewed_at = time.monotonic()
        self._times_out_at = self._renewed_at + grant.timeout_seconds
        self._end: tuple[str, Content] | None = None
        # Set to bring the next heartbeat forward.
        self._alert = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="tidegate", daemon=True)

    def announce(self) -> None:
        """Have the runs that a stop ends hear of it now, and not at their next heartbeats."""
        for other in _underway.copy():
            if self.grant.is_stop and other.grant.conversation == self.grant.conversation:
                other._alert.set()

    def start(self) -> None:
        self.announce()
        _underway.add(self)
        self._thread.start()

    def end(self, error: BaseException | None) -> None:
        self._end = _report_of(error)
        self._alert.set()

    def _keep(self) -> None:
        while self._end is None and self._renew():
            pass
        while self._end is None:
            self._alert.wait()
            self._alert.clear()
        self._post(*self._end, within=self.grant.lease_seconds)
        _underway.discard(self)

    def _renew(self) -> bool:
        """A lease counts from when its request was sent, so it ends here before the gate's does."""
        lease = self.grant.lease_seconds
        lapses_at = self._renewed_at + lease * USABLE_SHARE
        ends_at, reason = min((lapses_at, "lease_lost"), (self._times_out_at, "timed_out"))
        timer = threading.Timer(ends_at - time.monotonic(), self._cancel, [reason])
        timer.daemon = True
        timer.start()
        self._alert.wait(self._renewed_at + lease / HEARTBEATS_IN_A_LEASE - time.monotonic())
        self._alert.clear()
        within = lapses_at - time.monotonic()
        answer = self._post("alive", Content(), within, is_needed=lambda: self._end is None)
        timer.cancel()
        if answer is None or answer.status != 200:
            self._cancel(answer.text if answer else "lease_lost")
        # A stopped run holds its place until its work has really ended.
        if answer is None or (answer.status != 200 and answer.text != "stopped"):
            return False
        self._renewed_at = answer.sent_at
        return True

    def _post(
        self,
        verb: str,
        content: Content,
        within: float,
        is_needed: Callable[[], bool] = lambda: True,
    ) -> Answer | None:
        return post(
            f"{self.grant.callback}/{verb}",
            content,
            what=f'"{verb}" to the gate',
            within=within,
            is_final=lambda status: status in (200, 410),
            is_needed=is_needed,
        )


def _report_of(error: BaseException | None) -> tuple[str, Content]:
    if error is None:
        return "done", Content()
    body = f"{type(error).__name__}: {error}"[:LONGEST_ERROR]
    if isinstance(error, RetryLater):
        return "retry", Content(body, {"Retry-After": f"{max(0, error.seconds):.3f}"})
    return "fail" if isinstance(error, PermanentFailure) else "retry", Content(body)


@atexit.register
def _finish_reports() -> None:
    """Work that was finished during a shutdown should not be done again."""
    for lease in _underway.copy():
        if lease._end is not None:
            lease._thread.join()
