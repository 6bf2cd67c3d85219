"""An async Bolt for Python app with its default settings."""

import asyncio
import os
from typing import Any

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncRespond
from slack_sdk.web.async_client import AsyncWebClient
from tidegate import gate_bolt
from work import HOST, PORT, begin, say

app = AsyncApp(client=AsyncWebClient(token="xoxb-test", base_url=os.environ["SLACK_API_URL"]))
gate_bolt(app)


async def work(text: str) -> None:
    try:
        await asyncio.sleep(begin(text))
    except asyncio.CancelledError as cancellation:
        say(str(cancellation))
        raise
    say("run ended")


@app.error
async def on_error(error: Exception) -> None:
    say(f"the app's handler saw: {error}")


@app.event("app_mention")
async def mention(event: dict[str, Any]) -> None:
    await work(event["text"])


@app.command("/kettle")
async def command(ack: AsyncAck, respond: AsyncRespond) -> None:
    await ack("Working on it")
    await respond("The answer")


@app.view("add_plant")
async def submission(ack: AsyncAck) -> None:
    await ack()
    await work("work 4")


app.start(host=HOST, port=PORT)
