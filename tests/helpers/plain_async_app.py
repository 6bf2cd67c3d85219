"""An async app with no framework."""

import json
import os
from collections.abc import Mapping
from typing import Any

from aiohttp import web
from slack_sdk.signature import SignatureVerifier
from tidegate import start_gated_async
from work import HOST, OPTIONS, PORT, has, has_a_handler, listen_for_signals, mark, work_async

verifier = SignatureVerifier(os.environ["SLACK_SIGNING_SECRET"])
listen_for_signals("before")
listen_for_signals("after")


async def noticed(_: Mapping[str, Any]) -> None:
    mark("noticed")


async def receive(request: web.Request) -> web.Response:
    sent = await request.read()
    if not verifier.is_valid_request(sent, dict(request.headers)):
        return web.Response(status=401)
    body = json.loads(sent)

    async def handle() -> None:
        if body["event"]["type"] == "app_mention":
            await work_async(body["event"]["text"])

    on_notice = noticed if has("notices") else None
    return web.Response(
        status=await start_gated_async(body, handle, on_notice=on_notice, **OPTIONS)
    )


app = web.Application()
app.router.add_post("/slack/events", receive)
web.run_app(app, host=HOST, port=PORT, handle_signals=not has_a_handler())
