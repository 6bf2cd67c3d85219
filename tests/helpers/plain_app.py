"""An app with no framework. A real one would check the signature."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tidegate import run_gated
from work import HOST, PORT, work


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()
        with run_gated(body):
            work(body["event"]["text"])


ThreadingHTTPServer((HOST, PORT), Webhook).serve_forever()
