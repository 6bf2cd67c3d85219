"""A Bolt for Python app for many workspaces, with its default settings but for its traits."""

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from slack_bolt import Ack, App, BoltContext, BoltRequest, BoltResponse, Respond
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.authorization import AuthorizeResult
from slack_sdk import WebClient
from slack_sdk.signature import SignatureVerifier
from tidegate import RetryLater, gate_bolt
from work import (
    HOST,
    OPTIONS,
    PORT,
    has,
    is_filtered_out,
    listen_for_signals,
    lookup_seconds,
    mark,
    token_for,
    work,
)

Next = Callable[[], None]


def authorize(team_id: str) -> AuthorizeResult | None:
    time.sleep(lookup_seconds(team_id))
    bot = {"bot_token": token_for(team_id), "bot_id": "B1", "bot_user_id": "U0KETTLEBT"}
    return AuthorizeResult(enterprise_id=None, team_id=team_id, **bot) if bot["bot_token"] else None


def before_authorize(body: dict[str, Any], next: Next) -> BoltResponse | None:
    return BoltResponse(status=200) if is_filtered_out(body) else next()


executor = ThreadPoolExecutor(128)
if has("no-threads"):
    executor.shutdown()

app = App(
    client=WebClient(base_url=os.environ["SLACK_API_URL"]),
    authorize=authorize,
    before_authorize=before_authorize,
    process_before_response=has("before-response"),
    request_verification_enabled=not has("own-verification"),
    listener_executor=executor,
)


@app.use
def verify(request: BoltRequest, next: Next) -> BoltResponse | None:
    headers = {name: values[0] for name, values in request.headers.items()}
    verifier = SignatureVerifier(os.environ["SLACK_SIGNING_SECRET"])
    if has("own-verification") and not verifier.is_valid_request(request.raw_body, headers):
        return BoltResponse(status=401)
    return next()


@app.use
def members_only(body: dict[str, Any], context: BoltContext, next: Next) -> BoltResponse | None:
    if context.user_id != "USTRANGER" and not is_filtered_out(body):
        return next()
    mark("filtered")
    return context.ack("Members only") if "command" in body else BoltResponse(status=401)


listen_for_signals("before")
gate_bolt(app, **OPTIONS)
if has("twice"):
    gate_bolt(app)
listen_for_signals("after")

app.error(lambda: mark("failed"))


def mention(event: dict[str, Any]) -> None:
    work(event["text"])


def in_middleware(event: dict[str, Any], next: Next) -> None:
    mention(event)
    next()


if has("lazy"):
    app.event("app_mention")(ack=lambda ack: ack(), lazy=[mention])
elif has("in-middleware"):
    app.event("app_mention", middleware=[in_middleware])(lambda: None)
else:
    app.event("app_mention")(mention)
app.event("app_uninstalled")(lambda: mark("uninstalled"))
app.message("a keyword")(lambda: mark("matched"))
if has("notices"):
    app.event("tidegate_notice")(lambda: mark("noticed"))
if has("catch-all"):
    app.event(re.compile(".*"))(lambda: None)

postponements = iter(range(4))


def answer(respond: Respond) -> None:
    respond("The answer")


if has("lazy"):
    app.command("/kettle")(ack=lambda ack: ack("Working on it"), lazy=[answer])


@app.command("/kettle")
def command(ack: Ack, command: dict[str, Any], respond: Respond) -> None:
    ack("Working on it")
    if command["text"] == "postpone" and next(postponements, None) is not None:
        raise RetryLater(0)
    respond("The answer")


app.command("/admin", middleware=[lambda: mark("filtered")])(lambda ack: ack("Done"))


@app.view("add_plant")
def submission(ack: Ack) -> None:
    ack()
    work("work 4")


class Server(WSGIServer):
    request_queue_size = 128


class ThreadedServer(ThreadingMixIn, Server):
    daemon_threads = True


class Quiet(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


# It usually serves on the main thread, as `App.start` does, which would listen on every interface.
kind = ThreadedServer if has("threads") else Server
with make_server(HOST, PORT, SlackRequestHandler(app), kind, Quiet) as server:
    server.serve_forever()
