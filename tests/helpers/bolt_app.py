"""A Bolt for Python app with its default settings, unless an argument says where it works."""

import os
import sys
from collections.abc import Callable
from typing import Any
from wsgiref.simple_server import make_server

from slack_bolt import Ack, App, Respond
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_sdk import WebClient
from tidegate import gate_bolt
from work import HOST, PORT, say, work

client = WebClient(token="xoxb-test", base_url=os.environ["SLACK_API_URL"])
if "without-a-token" in sys.argv:
    app = App(client=client, authorize=lambda: None)
else:
    app = App(client=client, process_before_response="before-response" in sys.argv)
gate_bolt(app)


@app.error
def on_error(error: Exception) -> None:
    say(f"the app's handler saw: {error}")


def mention(event: dict[str, Any]) -> None:
    work(event["text"])


if "lazy" in sys.argv:
    app.event("app_mention")(ack=lambda ack: ack(), lazy=[mention])
elif "in-middleware" in sys.argv:

    def middleware(event: dict[str, Any], next: Callable[[], None]) -> None:
        mention(event)
        next()

    app.event("app_mention", middleware=[middleware])(lambda: None)
else:
    app.event("app_mention")(mention)


@app.command("/kettle")
def command(ack: Ack, respond: Respond) -> None:
    ack("Working on it")
    respond("The answer")


@app.view("add_plant")
def submission(ack: Ack) -> None:
    ack()
    work("work 4")


# `App.start` would listen on every interface.
make_server(HOST, PORT, SlackRequestHandler(app)).serve_forever()
