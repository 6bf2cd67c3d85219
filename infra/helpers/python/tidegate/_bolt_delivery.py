"""What becomes of one request inside Bolt. The hooks in _bolt.py tell it."""

import contextlib
import copy
import functools
import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from . import _notices
from ._bolt_styles import Function, Style
from ._errors import NoTokenForInstallation, RetryLater, RunCancelled
from ._post import Content, logger, post
from ._run import GatedRun

TIME_TO_SHOW = 5.0
TIME_TO_REPORT = 2.0


class Delivery:
    def __init__(self, app: Any, request: Any, run: GatedRun, style: Style) -> None:
        self._app, self._request, self._run, self._style = app, request, run, style
        self._apology = _notices.slack_apology(request.body)
        # None until the signature has been checked.
        self._has_begun: bool | None = None
        self._has_asked_for_token = self._has_token = self._has_listener = False
        self._has_passed_middleware = self._has_matched = False
        # One for each part of the listener that has yet to start.
        self._unstarted = threading.Semaphore(0)
        self._acknowledged = threading.Event()
        # What a middleware, `authorize` or Bolt itself raised.
        self.error: Exception | None = None

    @property
    def owes_an_apology(self) -> bool:
        return bool(self._has_begun and self._apology)

    async def begin(self) -> bool:
        if self._has_begun is None:
            self._has_begun = await self._style.begin(self._run)
        return self._has_begun

    async def go_no_further(self) -> Any:
        """A response, which ends Bolt's dispatch with no warning. `close` then replaces it."""
        return await self._style.call(type(self._request.context.ack)())

    @contextlib.contextmanager
    def authorizing(self) -> Iterator[None]:
        """When Bolt finds no token it tells a command's user to reinstall, which one run may do."""
        self._has_asked_for_token = True
        context, grant = self._request.context, self._run.grant
        if not (context.response_url and (grant.attempt > 1 or grant.was_acknowledged)):
            yield
            return

        async def say_nothing(*_: Any, **__: Any) -> None:
            pass

        respond, context["respond"] = context.respond, self._style.adapt(say_nothing)
        try:
            yield
        finally:
            context["respond"] = respond

    async def authorized(self) -> bool:
        """Gives whether the request is to go on to the app's middleware."""
        self._has_token = True
        self._run.raise_if_cancelled()
        return not self.owes_an_apology or await self._listens_for_notices()

    def tried_listener(self, is_match: bool) -> None:
        self._has_passed_middleware = True
        self._has_matched |= bool(is_match)

    def as_parts(self, listener: Any) -> Any:
        """A copy of the listener, whose functions keep the run open until they have returned."""
        self._has_listener = True
        context, parts = self._request.context, copy.copy(listener)
        bolts_ack, middlewares_answer = context.ack, context.ack.response

        async def ack(*positional: Any, **named: Any) -> Any:
            answer = await self._style.call(type(bolts_ack)(), *positional, **named)
            await self._show(answer)
            self._acknowledged.set()
            return answer

        async def run_ack_function(**arguments: Any) -> Any:
            context["ack"] = self._style.adapt(ack)
            try:
                await self._show(middlewares_answer)
                return await self._style.call(listener.run_ack_function, **arguments)
            finally:
                self._acknowledged.set()

        # Slack had its answer from the gate, which need not now wait for the listener's.
        parts.auto_acknowledgement = middlewares_answer is None
        parts.run_ack_function = self._as_part(self._style.adapt(run_ack_function))
        parts.lazy_functions = [self._as_part(it, is_lazy=True) for it in listener.lazy_functions]
        self._run.expect(parts=1 + len(parts.lazy_functions))
        self._unstarted.release(1 + len(parts.lazy_functions))
        return parts

    def abandon(self, error: BaseException) -> None:
        """Bolt may have failed to start the listener's parts, so the run does not wait for that."""
        if not self._has_begun:
            return
        while self._unstarted.acquire(blocking=False):
            self._run.release()
        self._run.release(error)

    async def close(self, response: Any) -> Any:
        """Gives the answer to the request, in place of Bolt's."""
        if not self._has_begun:
            return response if self._has_begun is None else type(response)(status=503)
        if self._has_listener and self.error:
            self.abandon(self.error)
        elif self._has_listener:
            self._run.release()
        else:
            # An error here is the run's, and is reported.
            with contextlib.suppress(Exception), self._run.part():
                await self._settle(response)
        if self._app.process_before_response:
            # Such an app's host may freeze it once it has answered.
            await self._style.block(lambda: self._run.reported.wait(TIME_TO_REPORT))
        # The run's report says how it went.
        return type(response)(status=200)

    async def _settle(self, response: Any) -> None:
        """Deal with a request that reached no listener, and raise if its run has failed."""
        apology = self._apology
        # The token store may be down, which may be why the request was given up.
        awaits_a_token = self.error or self._has_asked_for_token
        if apology and (self._has_token or apology.get("response_url") or not awaits_a_token):
            if not await self._apologize(apology):
                self._run.verdict = "unhandled"
        elif self.error:
            raise self.error
        elif self._has_asked_for_token and not self._has_token:
            raise NoTokenForInstallation("`authorize` gave no token")
        elif self._has_passed_middleware and not self._was_turned_away():
            self._run.verdict = "unhandled"
        else:
            # A middleware has dealt with it.
            await self._show(
                response if response.status == 200 else self._request.context.ack.response
            )

    def _was_turned_away(self) -> bool:
        """A listener's middleware may refuse a command or a click on purpose.

        Its user must not then be told that nothing listens. An event's middleware are filters, such
        as the keyword of `app.message`.
        """
        return self._has_matched and "event" not in self._request.body

    async def _listens_for_notices(self) -> bool:
        """A listener for every event, such as one that logs, would tell nobody, so is not one."""

        async def matches(listener: Any, event: Mapping[str, Any]) -> Any:
            probe = copy.copy(self._request)
            probe.body = probe.body | {"event": event}
            return await self._style.call(
                getattr(listener, self._style.matches), req=probe, resp=None
            )

        notice, other = self._request.body["event"], {"type": "no_such_event"}
        for listener in getattr(self._app, self._style.listeners):
            if await matches(listener, notice) and not await matches(listener, other):
                return True
        return False

    async def _apologize(self, notice: Mapping[str, Any]) -> bool:
        """Gives whether the person was told. It raises if another try may succeed."""
        if notice.get("response_url"):
            return await self._style.block(lambda: _notices.respond(notice))
        if not self._has_token:
            return False
        try:
            await self._style.call(_notices.post_with, self._request.context.client, notice)
        except Exception as error:
            if _notices.is_lasting(error):
                return False
            raise
        return True

    def _as_part(self, function: Function, *, is_lazy: bool = False) -> Function:
        # Bolt gives a lazy function the arguments that it names, which `wraps` lets it see.
        @functools.wraps(function)
        async def part(**arguments: Any) -> Any:
            if not self._unstarted.acquire(blocking=False):
                return None
            # Neither is a failure for the app's error handler to tell its user of.
            with contextlib.suppress(RetryLater, RunCancelled), self._run.part():
                if is_lazy and "command" in self._request.body:
                    # Bolt starts it beside the `ack`, whose text its answer must not overtake.
                    await self._style.block(lambda: self._acknowledged.wait(TIME_TO_SHOW))
                return await self._style.call(function, **arguments)

        return self._style.adapt(part)

    async def _show(self, answer: Any) -> None:
        """If the gate relayed what a command passes to `ack`, a quick reply could overtake it."""
        body = self._request.body
        # A `response_url` takes only five posts, and the real answer needs one.
        if answer is None or "command" not in body or self._run.grant.was_acknowledged:
            return
        message = _message_in(answer.body)
        if any(map(message.get, ("text", "blocks", "attachments"))):
            url = body.get("response_url", "")
            if await self._style.block(lambda: _post_acks_text(url, message)):
                self._run.lease.has_acknowledged = True


def _message_in(answer: str) -> dict[str, Any]:
    try:
        message = json.loads(answer)
    except ValueError:
        message = None
    return message if isinstance(message, dict) else {"text": answer}


def _post_acks_text(url: str, message: dict[str, Any]) -> bool:
    """Gives whether it may have been shown."""
    shown = post(url, Content.json(json.dumps(message)), what="ack's text", within=TIME_TO_SHOW)
    if shown and shown.status != 200:
        logger.warning("Slack refused ack's text (%d)", shown.status)
    return not shown or shown.status == 200
