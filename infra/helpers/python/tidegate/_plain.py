"""For apps with no framework that the helper knows."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any

from . import _notices
from ._current import Run, current_run
from ._errors import RetryLater, RunCancelled
from ._post import logger
from ._run import GatedRun
from ._shutdown import DEFAULT_GRACE_SECONDS, check_grace
from ._waiting import Pending

Body = Mapping[str, Any]

# A loop keeps only weak references to its tasks.
_tasks: set["asyncio.Task[None]"] = set()


def start_gated(
    body: Body,
    work: Callable[[], object],
    *,
    on_notice: Callable[[Body], object] | None = None,
    grace_seconds: float = DEFAULT_GRACE_SECONDS,
) -> int:
    """For any other framework, before it answers. Starts `work` in a thread, and reports on it.

    `body` is the request's parsed body, whose signature you must have checked. The gate's notices
    go to `on_notice`, and never to `work`. Gives the status to answer with: 200, or 503 if `work`
    was not started.
    """
    if inspect.iscoroutinefunction(work):
        raise TypeError("for async work, await start_gated_async")
    run = GatedRun.of(body, check_grace(grace_seconds))
    if run and not run.begin().wait():
        return 503

    def handle() -> None:
        with _in_the_background(run):
            if not _notices.is_notice(body):
                work()
            elif on_notice:
                on_notice(body)
            else:
                _apologize(run, body)

    threading.Thread(target=contextvars.copy_context().run, args=[handle], name="tidegate").start()
    return 200


async def start_gated_async(
    body: Body,
    work: Callable[[], Awaitable[object]],
    *,
    on_notice: Callable[[Body], Awaitable[object]] | None = None,
    grace_seconds: float = DEFAULT_GRACE_SECONDS,
) -> int:
    """As `start_gated`, but it starts `work` in a task."""
    run = GatedRun.of(body, check_grace(grace_seconds))
    if run and not await run.begin_async():
        return 503

    async def handle() -> None:
        with _in_the_background(run):
            if not _notices.is_notice(body):
                await work()
            elif on_notice:
                await on_notice(body)
            else:
                await Pending.in_a_thread(lambda: _apologize(run, body))

    task = asyncio.create_task(handle())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return 200


@contextlib.contextmanager
def run_gated(body: Body, *, grace_seconds: float = DEFAULT_GRACE_SECONDS) -> Iterator[Run]:
    """As `start_gated`, but after the answer, so it reports only under `COMPLETION=callback`.

    It reports on the work in its block, sync or async. If the run's task is cancelled by the gate,
    the block raises `RunCancelled`.
    """
    run = GatedRun.of(body, check_grace(grace_seconds))
    # An offer stands only until the app answers, and by now it has.
    if run is None or run.grant.is_offer:
        yield current_run()
        return
    if not run.begin_answered():
        raise RunCancelled("shutdown")
    with run.part():
        yield run


@contextlib.contextmanager
def _in_the_background(run: GatedRun | None) -> Iterator[None]:
    try:
        with run.part() if run else contextlib.nullcontext():
            yield
    except (RetryLater, RunCancelled):
        pass
    except Exception as error:  # noqa: BLE001 (Nobody is waiting for it.)
        # Its message is left out, since it may quote a user.
        frames = "".join(traceback.format_tb(error.__traceback__))
        logger.error("a run failed with %s\n%s", type(error).__name__, frames)


def _apologize(run: GatedRun | None, body: Body) -> None:
    """With no client of the app's, only a command's user can be told."""
    notice = _notices.slack_apology(body)
    is_told = notice and notice.get("response_url") and _notices.respond(notice)
    if run and not is_told:
        run.verdict = "unhandled"
