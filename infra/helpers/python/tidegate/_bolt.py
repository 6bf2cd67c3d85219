"""The places where the helper steps into Bolt. None changes a request that no gate sent.

Bolt runs a listener after its middleware have returned, so a middleware cannot see it end. Instead,
the app's listener runner is given a copy of the listener, whose functions are the parts of the run.
Bolt is not imported, since this package depends on nothing.
"""

from typing import Any, Protocol, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from ._bolt_delivery import Delivery
from ._bolt_styles import Async, Function, Style, Sync
from ._errors import RetryLater, RunCancelled
from ._run import GatedRun
from ._shutdown import DEFAULT_GRACE_SECONDS, check_grace
from ._signals import watch_sigterm


class BoltApp(Protocol):
    @property
    def listener_runner(self) -> Any: ...


App = TypeVar("App", bound=BoltApp)

_gated_apps: WeakSet[Any] = WeakSet()
# By request.
_deliveries: WeakKeyDictionary[Any, Delivery] = WeakKeyDictionary()


def gate_bolt(app: App, *, grace_seconds: float = DEFAULT_GRACE_SECONDS) -> App:
    """Make Bolt's `App` or `AsyncApp` report on each event that a gate hands it.

    After SIGTERM, runs may go on for `grace_seconds` before they are cancelled and handed back.
    """
    check_grace(grace_seconds)
    if app in _gated_apps:
        return app
    style: Style = Async() if hasattr(app, "async_dispatch") else Sync()
    _hook_dispatch(app, style, grace_seconds)
    _hook_middleware(getattr(app, style.middleware_list), style)
    if before_authorize := getattr(app, style.before_authorize, None):
        _hook_before_authorize(before_authorize, style)
    _hook_listener_runner(app.listener_runner, style)
    _gated_apps.add(app)
    watch_sigterm()
    return app


def _hook_dispatch(app: Any, style: Style, grace_seconds: float) -> None:
    async def around(dispatch: Function, req: Any) -> Any:
        run = GatedRun.of(req.body, grace_seconds)
        if run is None:
            return await dispatch(req)
        # Only now, since `app.error` replaces the handler, and listeners can be added at any time.
        _hook_error_handler(getattr(app, style.error_handler), style)
        for listener in getattr(app, style.listeners):
            _hook_listener(listener, style)
        delivery = _deliveries[req] = Delivery(app, req, run, style)
        try:
            with run.entered():
                response = await dispatch(req)
        except BaseException as error:
            delivery.abandon(error)
            raise
        finally:
            del _deliveries[req]
        return await delivery.close(response)

    style.hook(app, style.dispatch, around)


def _hook_middleware(middleware: list[Any], style: Style) -> None:
    async def around_verification(process: Function, *, req: Any, resp: Any, next: Any) -> Any:
        delivery = _deliveries.get(req)
        if delivery is None:
            return await process(req=req, resp=resp, next=next)

        async def once_verified() -> Any:
            return await (style.call(next) if await delivery.begin() else delivery.go_no_further())

        return await process(req=req, resp=resp, next=style.adapt(once_verified))

    async def around_authorization(process: Function, *, req: Any, resp: Any, next: Any) -> Any:
        delivery = _deliveries.get(req)
        if delivery is None:
            return await process(req=req, resp=resp, next=next)

        async def once_authorized() -> Any:
            return await (
                style.call(next) if await delivery.authorized() else delivery.go_no_further()
            )

        with delivery.authorizing():
            return await process(req=req, resp=resp, next=style.adapt(once_authorized))

    hooks = {"RequestVerification": around_verification, "Authorization": around_authorization}
    for step in middleware:
        for suffix, around in hooks.items():
            kind = type(step)
            if kind.__module__.startswith("slack_bolt.") and kind.__name__.endswith(suffix):
                style.hook(step, style.process, around)


def _hook_before_authorize(step: Any, style: Style) -> None:
    async def around(process: Function, *, req: Any, resp: Any, next: Any) -> Any:
        response = await process(req=req, resp=resp, next=next)
        delivery = _deliveries.get(req)
        # It may filter out events that it does not know, but the person must still be told.
        if delivery and delivery.owes_an_apology:
            await style.call(next)
        return response

    style.hook(step, style.process, around)


def _hook_listener_runner(runner: Any, style: Style) -> None:
    async def around(
        run: Function, request: Any, response: Any, listener_name: str, listener: Any, **rest: Any
    ) -> Any:
        delivery = _deliveries.get(request)
        if delivery is not None:
            # With Bolt's check of signatures turned off, one of the app's middleware may make it.
            # So the run begins only here, after all of them.
            if not await delivery.begin():
                return await delivery.go_no_further()
            listener = delivery.as_parts(listener)
        return await run(request, response, listener_name, listener, **rest)

    style.hook(runner, "run", around)


def _hook_listener(listener: Any, style: Style) -> None:
    async def around(matches: Function, *, req: Any, resp: Any) -> Any:
        is_match = await matches(req=req, resp=resp)
        if delivery := _deliveries.get(req):
            delivery.tried_listener(is_match)
        return is_match

    style.hook(listener, style.matches, around)


def _hook_error_handler(handler: Any, style: Style) -> None:
    """This one gets the errors of middleware, and of `authorize`."""

    async def around(handle: Function, error: Exception, request: Any, response: Any) -> None:
        delivery = _deliveries.get(request)
        if delivery:
            delivery.error = error
        # Neither is a failure for the app to tell its user of.
        if not (delivery and isinstance(error, RetryLater | RunCancelled)):
            await handle(error=error, request=request, response=response)

    style.hook(handler, "handle", around)
