"""Bolt runs a listener after its middleware have returned, so a middleware cannot see it end.

Instead, the app's listener runner is given a copy of the listener, whose functions are the parts
of the run. Bolt is not imported, since this package depends on nothing.
"""

import asyncio
import contextlib
import copy
import functools
import json
from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from ._errors import PermanentFailure, RetryLater, RunCancelled
from ._post import Content, logger, post
from ._run import GatedRun

TIME_TO_SHOW = 5.0

Function = Callable[..., Any]


class BoltApp(Protocol):
    @property
    def listener_runner(self) -> Any: ...


App = TypeVar("App", bound=BoltApp)

_runs: WeakKeyDictionary[Any, GatedRun] = WeakKeyDictionary()


def gate_bolt(app: App) -> App:
    """Make Bolt's `App` or `AsyncApp` report on each event that a gate hands it."""
    style = Async if hasattr(app, "async_dispatch") else Sync
    setattr(app, style.dispatch_name, style.dispatch(app, getattr(app, style.dispatch_name)))
    run_listener = app.listener_runner.run

    def run(request: Any, response: Any, listener_name: str, listener: Any, **rest: Any) -> Any:
        gated = _runs.get(request)
        if gated is not None and not gated.has_started:
            listener = _as_parts(listener, request, gated, style)
        return run_listener(request, response, listener_name, listener, **rest)

    app.listener_runner.run = run
    return app


def _as_parts(listener: Any, request: Any, run: GatedRun, style: "type[Sync | Async]") -> Any:
    bolts_ack, parts = request.context.ack, copy.copy(listener)

    def run_ack_function(**arguments: Any) -> Any:
        request.context["ack"] = style.ack(type(bolts_ack), request.body)
        return listener.run_ack_function(**arguments)

    # Slack had its answer from the gate, which need not now wait for the listener's.
    parts.auto_acknowledgement = bolts_ack.response is None
    parts.run_ack_function = style.part(run, run_ack_function)
    parts.lazy_functions = [style.part(run, it) for it in listener.lazy_functions]
    run.start(parts=1 + len(parts.lazy_functions))
    return parts


def _open(app: Any, request: Any, style: "type[Sync | Async]") -> None:
    # Bolt answers 200 to a certificate check with no look at its signature.
    run = None if "ssl_check" in request.body else GatedRun.of(request.body)
    if run is None:
        return
    _runs[request] = run
    # Only now, since `app.error` replaces it.
    handler = getattr(app, style.error_handler_name)
    if not isinstance(handler, _MiddlewareErrors):
        setattr(app, style.error_handler_name, _MiddlewareErrors(handler, style))


def _close(app: Any, request: Any, response: Any) -> Any:
    run = _runs.pop(request, None)
    if run is None:
        return response
    if run.has_started:
        # Its report says how it went, and a failed answer could get there first.
        return response if response.status < 300 else type(response)(status=200)
    if response.status < 300:
        # A middleware has answered. Bolt's own does so with a 200 when it finds no token.
        is_authorized = request.context.authorize_result or _before_authorize(app)
        run.end_at_once(None if is_authorized else LookupError("`authorize` gave no token"))
    elif response.status == 404:
        # Few apps have a listener for a stop.
        run.lease.announce()
    return response


def _before_authorize(app: Any) -> Any:
    """The app's own middleware, which may answer before a token is looked for."""
    return getattr(app, "_before_authorize", None) or getattr(app, "_async_before_authorize", None)


class _MiddlewareErrors:
    """Any other error gets a 500, and is retried. It may come before the signature's check."""

    def __init__(self, handler: Any, style: "type[Sync | Async]") -> None:
        self._handler, self._style = handler, style

    def handle(self, error: Exception, request: Any, response: Any) -> Any:
        run = _runs.get(request)
        if run and not run.has_started and isinstance(error, RetryLater | PermanentFailure):
            run.end_at_once(error)
            if isinstance(error, RetryLater):
                return self._style.do_nothing()
        return self._handler.handle(error=error, request=request, response=response)


def _show(body: dict[str, Any], answer: str) -> None:
    """If the gate relayed what a command passes to `ack`, a quick reply could overtake it."""
    try:
        message = json.loads(answer)
    except ValueError:
        message = None
    message = message if isinstance(message, dict) else {"text": answer}
    if "command" not in body or not any(map(message.get, ("text", "blocks", "attachments"))):
        return
    shown = post(
        body.get("response_url", ""),
        Content(json.dumps(message), {"Content-Type": "application/json"}),
        what="ack's text",
        within=TIME_TO_SHOW,
        is_final=lambda status: status < 500 and status != 429,
    )
    if shown and shown.status != 200:
        logger.warning("Slack refused ack's text (%d)", shown.status)


def _quietly() -> contextlib.suppress:
    """Neither is a failure for the app's error handler to tell its user of."""
    return contextlib.suppress(RetryLater, RunCancelled)


class Sync:
    dispatch_name, error_handler_name = "dispatch", "_middleware_error_handler"

    @staticmethod
    def do_nothing() -> None:
        pass

    @staticmethod
    def dispatch(app: Any, dispatch: Function) -> Function:
        def gated(req: Any) -> Any:
            _open(app, req, Sync)
            return _close(app, req, dispatch(req))

        return gated

    @staticmethod
    def part(run: GatedRun, function: Function) -> Function:
        @functools.wraps(function)
        def part(**arguments: Any) -> Any:
            with _quietly(), run.part():
                return function(**arguments)

        return part

    @staticmethod
    def ack(new_ack: Function, body: dict[str, Any]) -> Function:
        def ack(*positional: Any, **named: Any) -> Any:
            response = new_ack()(*positional, **named)
            _show(body, response.body)
            return response

        return ack


class Async:
    dispatch_name, error_handler_name = "async_dispatch", "_async_middleware_error_handler"

    @staticmethod
    async def do_nothing() -> None:
        pass

    @staticmethod
    def dispatch(app: Any, dispatch: Function) -> Function:
        async def gated(req: Any) -> Any:
            _open(app, req, Async)
            return _close(app, req, await dispatch(req))

        return gated

    @staticmethod
    def part(run: GatedRun, function: Function) -> Function:
        @functools.wraps(function)
        async def part(**arguments: Any) -> Any:
            with _quietly(), run.part():
                return await function(**arguments)

        return part

    @staticmethod
    def ack(new_ack: Function, body: dict[str, Any]) -> Function:
        async def ack(*positional: Any, **named: Any) -> Any:
            response = await new_ack()(*positional, **named)
            await asyncio.to_thread(_show, body, response.body)
            return response

        return ack
