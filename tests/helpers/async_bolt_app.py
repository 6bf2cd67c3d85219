"""As bolt_app.py, with `AsyncApp`."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltContext, AsyncRespond
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient
from tidegate import RetryLater, gate_bolt
from work import (
    HOST,
    OPTIONS,
    PORT,
    has,
    has_a_handler,
    is_filtered_out,
    listen_for_signals,
    lookup_seconds,
    mark,
    token_for,
    work_async,
)

Next = Callable[[], Awaitable[None]]


def marking(what: str) -> Callable[[], Awaitable[None]]:
    async def listener() -> None:
        mark(what)

    return listener


async def authorize(team_id: str) -> AuthorizeResult | None:
    await asyncio.sleep(lookup_seconds(team_id))
    bot = {"bot_token": token_for(team_id), "bot_id": "B1", "bot_user_id": "U0KETTLEBT"}
    return AuthorizeResult(enterprise_id=None, team_id=team_id, **bot) if bot["bot_token"] else None


async def before_authorize(body: dict[str, Any], next: Next) -> BoltResponse | None:
    return BoltResponse(status=200) if is_filtered_out(body) else await next()


client = AsyncWebClient(base_url=os.environ["SLACK_API_URL"])
app = AsyncApp(client=client, authorize=authorize, before_authorize=before_authorize)


@app.use
async def members_only(body: dict[str, Any], context: AsyncBoltContext, next: Next) -> Any:
    if context.user_id != "USTRANGER" and not is_filtered_out(body):
        return await next()
    mark("filtered")
    return await context.ack("Members only") if "command" in body else BoltResponse(status=401)


listen_for_signals("before")
gate_bolt(app, **OPTIONS)
listen_for_signals("after")

app.error(marking("failed"))


async def acknowledge(ack: AsyncAck) -> None:
    await ack()


async def mention(event: dict[str, Any]) -> None:
    await work_async(event["text"])


if has("lazy"):
    app.event("app_mention")(ack=acknowledge, lazy=[mention])
else:
    app.event("app_mention")(mention)
app.event("app_uninstalled")(marking("uninstalled"))
app.message("a keyword")(marking("matched"))
if has("notices"):
    app.event("tidegate_notice")(marking("noticed"))
if has("catch-all"):
    app.event(re.compile(".*"))(acknowledge)

postponements = iter(range(4))


async def say_working(ack: AsyncAck) -> None:
    await ack("Working on it")


async def answer(respond: AsyncRespond) -> None:
    await respond("The answer")


if has("lazy"):
    app.command("/kettle")(ack=say_working, lazy=[answer])


@app.command("/kettle")
async def command(ack: AsyncAck, command: dict[str, Any], respond: AsyncRespond) -> None:
    await ack("Working on it")
    if command["text"] == "postpone" and next(postponements, None) is not None:
        raise RetryLater(0)
    await respond("The answer")


app.command("/admin", middleware=[marking("filtered")])(acknowledge)


@app.view("add_plant")
async def submission(ack: AsyncAck) -> None:
    await ack()
    await work_async("work 4")


if has_a_handler():
    web.run_app(app.web_app(), host=HOST, port=PORT, handle_signals=False)
else:
    app.start(host=HOST, port=PORT)
