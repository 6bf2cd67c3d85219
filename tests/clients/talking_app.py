"""A Bolt for Python app with many installations, which reads bursts and words its own notices."""

import os
import time
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIServer, make_server

from slack_bolt import Ack, App, Say
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.context import BoltContext
from slack_sdk import WebClient
from tidegate import PermanentFailure, gate_bolt


def authorize(context: BoltContext) -> AuthorizeResult:
    installation = context.enterprise_id if context.is_enterprise_install else context.team_id
    return AuthorizeResult(
        enterprise_id=context.enterprise_id,
        team_id=context.team_id,
        bot_token=f"xoxb-{installation}",
        bot_id="B1",
        bot_user_id="U0KETTLEBT",
    )


app = App(client=WebClient(base_url=os.environ["SLACK_API_URL"]), authorize=authorize)
gate_bolt(app)


@app.event("app_mention")
def mention(body: dict[str, Any], event: dict[str, Any], say: Say) -> None:
    lines = [it["event"]["text"] for it in body.get("tidegate", {}).get("burst", [body])]
    if "fail" in lines:
        raise PermanentFailure("no")
    if "slow" in lines:
        time.sleep(4)
    say(text=f"heard {', '.join(lines)}", thread_ts=event.get("thread_ts", event["ts"]))


@app.command("/kettle")
def command(ack: Ack) -> None:
    ack()
    raise PermanentFailure("no")


@app.event("tidegate_notice")
def notice(event: dict[str, Any], client: WebClient) -> None:
    text = f"notice {event['notice']}"
    client.chat_postMessage(channel=event["channel"], thread_ts=event.get("thread_ts"), text=text)


class Server(ThreadingMixIn, WSGIServer):
    pass


address = ("127.0.0.1", int(os.environ["PORT"]))
make_server(*address, SlackRequestHandler(app), Server).serve_forever()
