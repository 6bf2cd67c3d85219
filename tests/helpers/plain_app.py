"""An app with no framework. With the argument `answers-first`, it uses the older `run_gated`."""

import contextlib
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from slack_sdk.signature import SignatureVerifier
from tidegate import run_gated, start_gated
from work import HOST, OPTIONS, PORT, has, listen_for_signals, mark, work

verifier = SignatureVerifier(os.environ["SLACK_SIGNING_SECRET"])
on_notice = (lambda _: mark("noticed")) if has("notices") else None
listen_for_signals("before")
listen_for_signals("after")


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        if not verifier.is_valid_request(sent, dict(self.headers)):
            return self.answer(401)
        body = json.loads(sent)

        def handle() -> None:
            if body["event"]["type"] == "app_mention":
                work(body["event"]["text"])

        if not has("answers-first"):
            return self.answer(start_gated(body, handle, on_notice=on_notice, **OPTIONS))
        self.answer(200)
        with contextlib.suppress(Exception), run_gated(body, **OPTIONS):
            handle()

    def answer(self, status: int) -> None:
        self.send_response_only(status)
        self.send_header("content-length", "0")
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 128
with ThreadingHTTPServer((HOST, PORT), Webhook) as server:
    server.serve_forever()
