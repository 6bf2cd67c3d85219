"""An async app with no framework, whose one task works through a queue of bodies."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web
from tidegate import RunCancelled, run_gated
from work import HOST, PORT, work_async

bodies: asyncio.Queue[dict[str, Any]] = asyncio.Queue()


async def consume() -> None:
    while body := await bodies.get():
        with contextlib.suppress(RunCancelled), run_gated(body):
            await work_async(body["event"]["text"])


async def receive(request: web.Request) -> web.Response:
    bodies.put_nowait(await request.json())
    return web.Response()


async def consumer(_: web.Application) -> AsyncIterator[None]:
    task = asyncio.create_task(consume())
    yield
    task.cancel()


app = web.Application()
app.router.add_post("/slack/events", receive)
app.cleanup_ctx.append(consumer)
web.run_app(app, host=HOST, port=PORT)
