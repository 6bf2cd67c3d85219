"""One run's dealings with the gate: its heartbeats of each kind, and then its end.

They have a thread of their own, so a listener that blocks does not pass for a crash. It posts one
thing at a time, so the gate gets checkpoints in order, and the end after them. A second thread
watches the clock, since the first may be held up in a post.
"""

import collections
import functools
import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ._errors import CheckpointNotSaved, RunCancelled
from ._grant import Grant
from ._post import Answer, Content, logger, post
from ._spend import Spend, budget_in
from ._waiting import Pending

HEARTBEATS_IN_A_LEASE = 3
# The rest of the lease is for the work to wind down in.
USABLE_SHARE = 0.9
# A 503 costs the event nothing if it comes within 2 s.
TIME_TO_CONFIRM = 1.5
# A run that is cancelled for one of these holds its place until its work has really ended.
STILL_HELD = ("stopped", "over_budget", "shutdown")


@dataclass
class End:
    verb: str
    content: Content = field(default_factory=Content)


class Lease:
    """Until `start` it does nothing, so it can be made before a signature is checked."""

    def __init__(self, grant: Grant, cancel: Callable[[str], None]) -> None:
        """`cancel` is called, with the reason, when the work must stop."""
        self._grant, self._cancel = grant, cancel
        self.spend = Spend(grant.budget_left)
        # Whether the run has shown its person an acknowledgement, which no later run should repeat.
        self.has_acknowledged = False
        # A lease counts from when its request was sent, so it ends here before it does at the gate.
        self._began_at = self._renewed_at = time.monotonic()
        self._deadlines = {"timed_out": self._renewed_at + grant.timeout_seconds}
        self._changed = threading.Condition()
        self._posts: collections.deque[Callable[[], None]] = collections.deque()
        self._is_heartbeat_wanted = False
        # The total that the latest post carried.
        self._cost_sent = self.spend.total
        # Why it can no longer be renewed.
        self._loss: str | None = None
        self._end: End | None = None

    def start(self, on_reported: Callable[[], None]) -> None:
        def keep() -> None:
            try:
                self._keep()
            finally:
                on_reported()

        for target in (keep, self._watch_the_clock):
            threading.Thread(target=target, name="tidegate", daemon=True).start()

    def confirm(self) -> Pending[bool]:
        """Send the first heartbeat, which asks the gate to wait for a report. Will it?"""
        return self._in_turn(self._confirm)

    def heartbeat_now(self) -> None:
        with self._changed:
            self._is_heartbeat_wanted = True
            self._changed.notify_all()

    def save(self, checkpoint: str) -> Pending[None]:
        return self._in_turn(functools.partial(self._save, checkpoint))

    def report_cost_if_due(self) -> Pending[None]:
        with self._changed:
            if self._end:
                logger.warning("a cost added after its run has ended may not be counted")
            elif self.spend.is_report_due:
                return self._in_turn(self._report_cost)
        return Pending.ready(None)

    def messages(self) -> Pending[list[Any]]:
        """All that wait for this run. If the gate cannot say, none: each then gets its own run."""
        with self._changed:
            return Pending.ready([]) if self._end else self._in_turn(self._messages)

    def cancel_at(self, deadline: float, reason: str) -> None:
        with self._changed:
            self._deadlines[reason] = deadline
            self._changed.notify_all()

    def end(self, end: End) -> None:
        with self._changed:
            self._end = self._end or end
            self._changed.notify_all()

    def _in_turn(self, send: Callable[[], Any]) -> Pending[Any]:
        pending: Pending[Any] = Pending()
        with self._changed:
            if self._end:
                raise RunCancelled("ended")
            self._posts.append(functools.partial(pending.settle, send))
            self._changed.notify_all()
        return pending

    def _keep(self) -> None:
        while not isinstance(step := self._next_step(), End):
            step()
        within = self._grant.lease_seconds
        # The gate would otherwise time a refusal by two machines' clocks.
        elapsed_ms = round((time.monotonic() - self._began_at) * 1000)
        step.content.headers["X-Tidegate-Elapsed"] = str(elapsed_ms)
        if self.has_acknowledged:
            step.content.headers["X-Tidegate-Acknowledged"] = "true"
        if step.verb == "handback":
            answer = self._post("handback", step.content, within=within)
            # A gate that is too old to know of hand-backs answers 404.
            if answer is None or answer.status != 404:
                return
            step = End("retry", step.content)
        self._post(step.verb, step.content, within=within, is_final=_is_recorded)

    def _next_step(self) -> Callable[[], None] | End:
        with self._changed:
            while True:
                due_in = self._heartbeat_due_at() - time.monotonic()
                if due_in <= 0:
                    self._is_heartbeat_wanted = False
                    return self._heartbeat
                if self._posts:
                    return self._posts.popleft()
                if self._end:
                    return self._end
                self._changed.wait(min(due_in, threading.TIMEOUT_MAX))

    def _heartbeat_due_at(self) -> float:
        if not self._is_held():
            return math.inf
        if self._is_heartbeat_wanted:
            return -math.inf
        return self._renewed_at + self._grant.lease_seconds / HEARTBEATS_IN_A_LEASE

    def _is_held(self) -> bool:
        return self._end is None and self._loss is None

    def _lapses_at(self) -> float:
        return self._renewed_at + self._grant.lease_seconds * USABLE_SHARE

    def _watch_the_clock(self) -> None:
        with self._changed:
            while True:
                deadlines = self._deadlines | {"lease_lost": self._lapses_at()}
                reason = min(deadlines, key=deadlines.__getitem__)
                left = deadlines[reason] - time.monotonic()
                if self._end:
                    return
                if left <= 0:
                    break
                self._changed.wait(min(left, threading.TIMEOUT_MAX))
        self._cancel(reason)

    def _confirm(self) -> bool:
        limits = {"within": TIME_TO_CONFIRM, "each_within": TIME_TO_CONFIRM}
        answer = self._post("alive", Content(), is_final=_is_recorded, **limits)
        if answer and answer.status == 200:
            self._heed(answer)
            return True
        # The gate may have recorded the heartbeat. It would then ignore a 503, and wait for an end.
        cancellation = RunCancelled(answer.text if answer else "unconfirmed")
        self.end(End("retry" if answer else "handback", Content(f"RunCancelled: {cancellation}")))
        return False

    def _heartbeat(self) -> None:
        within = self._lapses_at() - time.monotonic()
        answer = self._post(
            "alive", Content(), within=within, is_final=_is_recorded, is_needed=self._is_held
        )
        if answer:
            self._heed(answer)
        elif self._is_held():
            self._lose("lease_lost")

    def _report_cost(self) -> None:
        # Another post may have carried it since.
        if self._is_held() and self.spend.is_report_due:
            self._heartbeat()

    def _messages(self) -> list[Any]:
        answer = self._ask("messages", Content())
        try:
            messages = json.loads(answer.text)["messages"] if answer else None
        except (KeyError, TypeError, ValueError):
            return []
        return messages if isinstance(messages, list) else []

    def _ask(self, verb: str, content: Content) -> Answer | None:
        """Send a heartbeat that the app has asked for. It raises if the run is no longer wanted."""
        if self._loss:
            raise RunCancelled(self._loss)
        # A heartbeat may be waiting behind this, and must still have time.
        within = self._grant.lease_seconds / HEARTBEATS_IN_A_LEASE
        answer = self._post(verb, content, within=within)
        if answer and _is_recorded(answer.status):
            self._heed(answer)
            if answer.status == 410:
                raise RunCancelled(answer.text)
        return answer

    def _save(self, checkpoint: str) -> None:
        answer = self._ask("checkpoint", Content.json(checkpoint))
        if answer and answer.status == 404 and self._grant.id is None:
            # An error would fail every turn of an app that is deployed before its gate is upgraded.
            logger.warning("this gate is too old to keep checkpoints")
        elif not answer or answer.status != 200:
            # The caller may not be waiting for the error.
            logger.warning("%s", _why_not_saved(answer))
            raise CheckpointNotSaved(_why_not_saved(answer))

    def _heed(self, answer: Answer) -> None:
        """Act on the answer to a heartbeat of any kind."""
        if answer.status == 200:
            self.spend.heard(self._cost_sent, budget_in(answer.headers["X-Tidegate-Budget-Left"]))
        elif answer.text == "over_budget":
            self.spend.heard(self._cost_sent, 0)
        if answer.status != 200 and answer.text not in STILL_HELD:
            self._lose(answer.text)
            return
        self._renewed_at = answer.sent_at
        if answer.status != 200:
            self._cancel(answer.text)
        elif self.spend.is_report_due:
            # Other runs share a budget, so what was added meanwhile may be more than is now left.
            self.heartbeat_now()

    def _lose(self, reason: str) -> None:
        self._loss = reason
        self._cancel(reason)

    def _post(self, verb: str, content: Content, **policy: Any) -> Answer | None:
        self._cost_sent = self.spend.total
        if self._cost_sent:
            content.headers["X-Tidegate-Cost"] = f"{self._cost_sent:f}"
        return post(f"{self._grant.url}/{verb}", content, what=f'"{verb}" to the gate', **policy)


def _is_recorded(status: int) -> bool:
    return status in (200, 410)


def _why_not_saved(answer: Answer | None) -> str:
    if answer is None:
        return "the gate could not be reached, so it may have this checkpoint or the last"
    if answer.status == 413:
        return "a checkpoint may be at most 16 KiB of JSON (the gate answered 413)"
    return f"the gate refused the checkpoint (it answered {answer.status})"
