"""What the Python apps do with money and messages, by a message's first word.

    spend N    calls a model up to 20 times, at a cost of N each
    bill N     does all its work, and then adds a cost of N
    hurry N    adds a cost of N without waiting, and gives up quietly when its next call is cut off
    dribble    adds one large cost, many small ones, and six that are unfit
    steer N    takes messages, by two calls at once, until it has N. It may then "fail once"
    take N     asks N times for messages
    peek       asks for messages, and gives up quietly if that is refused
    forget     asks for messages, and returns without waiting for them

`act` and `act_async` give the reason, if they give up quietly.
"""

import asyncio
import contextlib
import decimal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

from marks import is_first, mark
from tidegate import RetryLater, RunCancelled, current_run

MOST_CALLS = 20
UNFIT: list[Any] = [-1, float("nan"), Decimal("Infinity"), "1", True, 1_000_000]


def took(bodies: list[dict[str, Any]]) -> int:
    texts = [
        body["event"]["text"] if "event" in body else body["agentActivity"]["content"]["body"]
        for body in bodies
    ]
    mark("took", texts=texts)
    return len(texts)


def dribble() -> None:
    run = current_run()
    with decimal.localcontext(prec=3):
        for amount in [9_000_000] + [1e-7, Decimal("1e-7")] * 5000 + [0.1] * 10:
            run.add_cost(amount)
    for amount in UNFIT:
        try:
            run.add_cost(amount)
        except (TypeError, ValueError) as error:
            mark("uncounted", error=f"{type(error).__name__}: {error}")


def fail_if_asked(text: str) -> None:
    if text.endswith("fail once") and is_first(text):
        raise RetryLater(0)


def act(how: str, amount: float, text: str) -> str | None:
    run = current_run()
    match how:
        case "spend":
            for _ in range(MOST_CALLS):
                run.raise_if_cancelled()
                mark("called", left=run.budget_left)
                run.add_cost(amount)
        case "bill":
            run.add_cost(amount)
        case "hurry":
            threading.Thread(target=run.add_cost, args=[amount]).start()
            run.cancelled.wait()
            return "cut off"
        case "dribble":
            dribble()
        case "steer":
            with ThreadPoolExecutor(2) as pool:
                while amount > 0:
                    first, second = pool.map(lambda _: run.take_messages(), range(2))
                    amount -= took(first + second) if first or second else 0
                    time.sleep(0.2)
            fail_if_asked(text)
        case "take":
            for _ in range(int(amount)):
                took(run.take_messages())
        case "peek":
            try:
                run.take_messages()
            except RunCancelled as cancellation:
                return cancellation.reason
        case "forget":
            threading.Thread(target=lambda: took(run.take_messages())).start()
    return None


async def act_async(how: str, amount: float, text: str) -> str | None:
    run = current_run()
    match how:
        case "spend":
            for _ in range(MOST_CALLS):
                # It never looks for a cancellation, so its task must be cancelled here.
                await asyncio.sleep(0)
                mark("called", left=run.budget_left)
                await run.add_cost(amount)
        case "bill":
            await run.add_cost(amount)
        case "hurry":
            run.add_cost(amount)
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            return "cut off"
        case "dribble":
            dribble()
        case "steer":
            while amount > 0:
                first, second = await asyncio.gather(run.take_messages(), run.take_messages())
                amount -= took(first + second) if first or second else 0
                await asyncio.sleep(0.2)
            fail_if_asked(text)
        case "take":
            for _ in range(int(amount)):
                took(await run.take_messages())
        case "peek":
            with contextlib.suppress(RunCancelled, asyncio.CancelledError):
                await run.take_messages()
            return "over_budget"
        case "forget":
            asking = asyncio.ensure_future(run.take_messages())
            await asyncio.sleep(0)
            asking.cancel()
            # Posts are made in order, so the answer has come by the end of this one.
            await run.save_checkpoint("asked")
            took([])
    return None
