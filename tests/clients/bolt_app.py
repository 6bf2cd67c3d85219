"""An ordinary Bolt for Python app. With the argument `lambda`, it serves Lambda's Invoke API."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from typing import Any

from slack_bolt import Ack, App, Say
from slack_bolt.adapter.aws_lambda import SlackRequestHandler
from slack_sdk import WebClient

app = App(
    client=WebClient(token="xoxb-test", base_url=os.environ["SLACK_API_URL"]),
    # Answer after the listener has finished, so that the slot is held while it works.
    process_before_response=True,
)


@app.event("app_mention")
def mention(event: dict[str, Any], say: Say) -> None:
    time.sleep(4)
    say(text="slow answer", thread_ts=event["ts"])


@app.command("/kettle")
def command(ack: Ack, command: dict[str, Any]) -> None:
    ack(f"heard {command['text']}")


@app.view("add_plant")
def submission(ack: Ack) -> None:
    ack(response_action="errors", errors={"plant": "taken"})


class Invoke(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        event = json.loads(self.rfile.read(int(self.headers["content-length"])))
        context = SimpleNamespace(
            function_name="bot", invoked_function_arn="arn", aws_request_id="1", log_stream_name=""
        )
        payload = json.dumps(SlackRequestHandler(app).handle(event, context)).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)


address = ("127.0.0.1", int(os.environ["PORT"]))
if sys.argv[1] == "lambda":
    ThreadingHTTPServer(address, Invoke).serve_forever()
else:
    # `App.start` would listen on every interface.
    from wsgiref.simple_server import make_server

    from slack_bolt.adapter.wsgi import SlackRequestHandler as WsgiHandler

    make_server(*address, WsgiHandler(app)).serve_forever()
