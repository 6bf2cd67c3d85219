"""What every Python app here has in common. A message's first word says what to do with it.

    work N       takes N seconds, and returns quietly if it is cancelled
    steps N      the same, but saves a checkpoint four times a second, and goes on from the last
    answer N     looks once for a cancellation, and then takes N seconds to post its answer
    poll         looks for a cancellation again and again, and then returns quietly
    tidy N       waits to be cancelled, takes N seconds more, and saves a checkpoint
    save         saves five checkpoints, tries two that are unfit, and asks to be run again
    throw        fails the first time
    postpone N   asks the first time to be run again in N seconds
    refuse       fails for good
    costing N …  adds a cost of N, and then does as the rest says

agent.py has more, which spend money and take messages.

The token store is slow once for the installation TSLOW, has nothing once for TONCE and always for
TNONE, and raises `PermanentFailure` for TBANNED. An app's arguments give it further traits.
"""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import agent
from marks import is_first, mark
from tidegate import (
    CheckpointNotSaved,
    PermanentFailure,
    RetryLater,
    RunCancelled,
    current_run,
    drain,
)

HOST, PORT = "127.0.0.1", int(os.environ["PORT"])
OPTIONS = {"grace_seconds": float(os.environ["GRACE"])} if "GRACE" in os.environ else {}
STEP_SECONDS = 0.25
USERS_WORDS = "my diagnosis is private"
FIT = [{"step": step, "plant": "🌿"} for step in range(1, 6)]
UNFIT = ["x" * 16 * 1024, float("nan")]


def has(trait: str) -> bool:
    return trait in sys.argv


def is_filtered_out(body: dict[str, Any]) -> bool:
    return has("filter") and "event" in body and body["event"]["type"] != "app_mention"


def lookup_seconds(installation: str) -> float:
    if installation == "TSLOW" and is_first(installation):
        mark("authorizing")
        return 2.5
    return 0


def token_for(installation: str) -> str | None:
    if installation == "TBANNED":
        raise PermanentFailure("it has not paid")
    is_missing = installation == "TNONE" or (installation == "TONCE" and is_first(installation))
    return None if is_missing else f"xoxb-{installation}"


def listen_for_signals(when: str) -> None:
    """`when` is "before" or "after" the helper has been set up."""

    def leave(*_: object) -> None:
        mark("signalled")
        sys.exit(7)

    def drain_and_leave(*_: object) -> None:
        async def in_a_task() -> None:
            await drain()
            os._exit(7)

        mark("signalled")
        try:
            loop = asyncio.get_running_loop()
            loop.call_soon_threadsafe(loop.create_task, in_a_task())
        except RuntimeError:
            drain()
            os._exit(7)

    def stay(*args: Any) -> None:
        mark("signalled")
        # As a polite handler does. Without the helper there would be none to call.
        if callable(replaced):
            replaced(*args)

    if has(f"handler-{when}"):
        signal.signal(signal.SIGTERM, leave)
    if when == "after":
        signal.signal(signal.SIGUSR2, drain_and_leave)
    if when == "after" and has("handler-that-stays"):
        replaced = signal.signal(signal.SIGTERM, stay)


def has_a_handler() -> bool:
    return any(trait.startswith("handler-") for trait in sys.argv)


def begin(text: str) -> tuple[str, float]:
    words = text.split()
    if words[0] == "costing":
        current_run().add_cost(float(words[1]))
        del words[:2]
    how, amount, *_ = words
    run, names = current_run(), ("id", "attempt", "tenant", "person", "plan", "checkpoint")
    mark("began", text=text, **{name: getattr(run, name) for name in names})
    if how == "throw" and is_first(text):
        raise ConnectionError(USERS_WORDS)
    if how == "postpone" and is_first(text):
        raise RetryLater(float(amount))
    if how == "refuse":
        raise PermanentFailure("no such plant")
    return ("nothing" if how in ("save", "tidy") and run.checkpoint else how), float(amount)


def steps_left(seconds: float) -> Iterator[int]:
    return iter(range((current_run().checkpoint or 0) + 1, int(seconds / STEP_SECONDS) + 1))


def mark_cancelled(text: str) -> None:
    try:
        current_run().raise_if_cancelled()
    except RunCancelled as cancellation:
        mark("cancelled", text=text, reason=cancellation.reason)


def work(text: str) -> None:
    if current_run().is_stop:
        return mark("told_to_stop")
    (how, seconds), run = begin(text), current_run()
    try:
        if reason := agent.act(how, seconds, text):
            return mark("cancelled", text=text, reason=reason)
        if how == "work":
            run.cancelled.wait(seconds)
            run.raise_if_cancelled()
        if how == "steps":
            for step in steps_left(seconds):
                run.cancelled.wait(STEP_SECONDS)
                run.raise_if_cancelled()
                run.save_checkpoint(step)
                mark("saved", text=text, step=step)
        if how == "answer" and not run.cancelled.is_set():
            time.sleep(seconds)
        if how == "poll":
            while not run.cancelled.is_set():
                time.sleep(0.05)
            return mark("cancelled", text=text, reason="shutdown")
        if how == "tidy":
            run.cancelled.wait()
            time.sleep(seconds)
            run.save_checkpoint("tidied")
            run.raise_if_cancelled()
    except RunCancelled:
        # It returns quietly, which must not pass for a success.
        return mark_cancelled(text)
    if how == "save":
        for checkpoint in FIT + UNFIT:
            try:
                run.save_checkpoint(checkpoint)
            except CheckpointNotSaved as error:
                mark("unsaved", error=f"CheckpointNotSaved: {error}")
        raise RetryLater(0)
    mark("ended", text=text)


async def work_async(text: str) -> None:
    if current_run().is_stop:
        return mark("told_to_stop")
    (how, seconds), run = begin(text), current_run()
    try:
        if reason := await agent.act_async(how, seconds, text):
            return mark("cancelled", text=text, reason=reason)
        if how == "work":
            await asyncio.sleep(seconds)
        if how == "steps":
            for step in steps_left(seconds):
                await asyncio.sleep(STEP_SECONDS)
                await run.save_checkpoint(step)
                mark("saved", text=text, step=step)
        if how == "tidy":
            await asyncio.Event().wait()
    except asyncio.CancelledError:
        if how == "tidy":
            await asyncio.sleep(seconds)
            await run.save_checkpoint("tidied")
        mark_cancelled(text)
        raise
    if how == "save":
        for checkpoint in FIT:
            run.save_checkpoint(checkpoint)
        for checkpoint in UNFIT:
            try:
                await run.save_checkpoint(checkpoint)
            except CheckpointNotSaved as error:
                mark("unsaved", error=f"CheckpointNotSaved: {error}")
        raise RetryLater(0)
    mark("ended", text=text)
