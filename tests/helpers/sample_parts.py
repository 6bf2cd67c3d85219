"""What the docs' samples take for granted: an app, and a model. sample_parts.js describes it."""

import asyncio
import os
import time
from types import SimpleNamespace
from wsgiref.simple_server import make_server

from marks import mark
from slack_bolt import App
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk import WebClient
from slack_sdk.web.async_client import AsyncWebClient
from tidegate import current_run, gate_bolt
from work import HOST, PORT

__all__ = ["asyncio", "current_run", "make_app", "model", "next_step", "serve", "think"]


def make_app(is_async):
    kind, client = (AsyncApp, AsyncWebClient) if is_async else (App, WebClient)
    return gate_bolt(kind(client=client("xoxb", base_url=os.environ["SLACK_API_URL"])))


def serve(app):
    if isinstance(app, AsyncApp):
        app.start(host=HOST, port=PORT)
    else:
        make_server(HOST, PORT, SlackRequestHandler(app)).serve_forever()


def create(history):
    mark("called")
    usage = SimpleNamespace(input_tokens=1000, output_tokens=100)
    return SimpleNamespace(text="The answer", is_final=len(history) == int(history[0]), usage=usage)


model = SimpleNamespace(create=create)


def next_step(history):
    mark("began")
    time.sleep(0.2)
    lines = [line for line in history if not line.startswith("heard")]
    return SimpleNamespace(text=f"heard {', '.join(lines)}", is_final=len(lines) > 1)


async def think(lines):
    mark("began")
    try:
        await asyncio.sleep(0 if len(lines) > 1 else 60)
    except asyncio.CancelledError:
        mark("cancelled", reason="interrupted")
        raise
    return f"heard {', '.join(lines)}"
