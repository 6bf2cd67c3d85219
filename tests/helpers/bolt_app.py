"""A Bolt for Python app with its default settings. With the argument `lazy`, its work is lazy."""

import os
import sys
from typing import Any
from wsgiref.simple_server import make_server

from slack_bolt import Ack, App, Respond
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_sdk import WebClient
from tidegate import gate_bolt
from work import HOST, PORT, say, work

app = App(client=WebClient(token="xoxb-test", base_url=os.environ["SLACK_API_URL"]))
gate_bolt(app)


@app.error
def on_error(error: Exception) -> None:
    say(f"the app's handler saw: {error}")


def mention(event: dict[str, Any]) -> None:
    work(event["text"])


if "lazy" in sys.argv:
    app.event("app_mention")(ack=lambda ack: ack(), lazy=[mention])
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
