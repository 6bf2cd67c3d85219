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

from ._errors import RetryLater, RunCancelled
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
    """Make Bolt's `App` or `AsyncApp` report on each event that a gate hands it. Call it once."""
    style = Async if hasattr(app, "async_dispatch") else Sync
    setattr(app, style.dispatch_name, style.dispatch(getattr(app, style.dispatch_name)))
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


def _open(request: Any) -> None:
    # Bolt answers 200 to a certificate check with no look at its signature.
    run = None if "ssl_check" in request.body else GatedRun.of(request.body)
    if run is not None:
        _runs[request] = run


def _close(request: Any, response: Any) -> Any:
    """A middleware may have answered with no listener. The gate reads any other status itself."""
    run = _runs.pop(request, None)
    if run is not None and not run.has_started:
        if 200 <= response.status < 300:
            run.start(parts=0)
        elif response.status == 404:
            # Few apps have a listener for a stop.
            run.lease.announce()
    return response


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
    dispatch_name = "dispatch"

    @staticmethod
    def dispatch(dispatch: Function) -> Function:
        def gated(req: Any) -> Any:
            _open(req)
            return _close(req, dispatch(req))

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
    dispatch_name = "async_dispatch"

    @staticmethod
    def dispatch(dispatch: Function) -> Function:
        async def gated(req: Any) -> Any:
            _open(req)
            return _close(req, await dispatch(req))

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
