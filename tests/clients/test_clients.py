"""The platforms' own libraries, unchanged, behind `tidegate dev`. Needs `cargo build` to have run."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from loopback import (
    ROOT,
    SECRET,
    TIDEGATE,
    digest,
    eventually,
    free_port,
    is_listening,
    post,
    slack_headers,
)

HERE = Path(__file__).parent
ARN = "arn:aws:lambda:us-east-1:000000000000:function:bot"


def fixture(name):
    return (ROOT / "tests/fixtures" / name).read_text()


class Slack(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        self.server.seen[self.path] = urllib.parse.unquote_plus(body)
        reply = json.dumps(
            {"ok": True, "user_id": "U0KETTLEBT", "bot_id": "B1", "team_id": "T1"}
        ).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Clients(unittest.TestCase):
    def setUp(self):
        self.slack = ThreadingHTTPServer(("127.0.0.1", 0), Slack)
        self.slack.seen = {}
        threading.Thread(target=self.slack.serve_forever, daemon=True).start()
        self.addCleanup(self.slack.server_close)
        self.slack_url = f"http://127.0.0.1:{self.slack.server_port}"
        self.log = Path(self.enterContext(tempfile.TemporaryDirectory()), "log")
        self.variables = {
            "PATH": os.environ["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "SLACK_SIGNING_SECRET": SECRET,
            "LINEAR_WEBHOOK_SECRET": SECRET,
            "SLACK_API_URL": f"{self.slack_url}/api/",
        }

    def serve(self, command, port, **variables):
        with self.log.open("a") as log:
            variables = self.variables | {"PORT": str(port)} | variables
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        eventually("a listener", lambda: is_listening(port) or process.poll() is not None)
        self.assertIsNone(process.poll(), self.log.read_text())
        return f"http://127.0.0.1:{port}"

    def gate(self, **variables):
        port = free_port()
        return self.serve([TIDEGATE, "dev", "--port", str(port)], port, **variables)

    def await_outcome(self, outcome, count=1):
        eventually(outcome, lambda: self.log.read_text().count(f'"outcome":"{outcome}"') == count)

    def check_bolt(self, command, mode):
        app = self.serve([*command, mode], free_port())
        target = ARN if mode == "lambda" else f"{app}/slack/events"
        gate = self.gate(SLACK_TARGET=target, AWS_ENDPOINT_URL_LAMBDA=app, MAX_DETACHED="1")

        def send(body):
            return post(f"{gate}/slack", body, slack_headers(body))

        # The listener takes longer than Slack would wait, and holds its slot all the while.
        self.assertEqual(send(fixture("slack-app-mention.json")), (200, ""))
        self.assertNotIn("/api/chat.postMessage", self.slack.seen)
        self.assertEqual(send(fixture("slack-team-join.json"))[0], 503)
        self.await_outcome("handled")
        self.assertIn("slow answer", self.slack.seen["/api/chat.postMessage"])

        fields = dict(urllib.parse.parse_qsl(fixture("slack-command.form")))
        fields["response_url"] = f"{self.slack_url}/response"
        self.assertEqual(send(urllib.parse.urlencode(fields)), (200, ""))
        self.await_outcome("handled", 2)
        self.assertIn("cups & café 100%", self.slack.seen["/response"])

        status, body = send(fixture("slack-view-submission.form"))
        self.assertEqual((status, json.loads(body)["errors"]), (200, {"plant": "taken"}))

        self.assertEqual(send(fixture("slack-block-actions-modal.form")), (200, ""))
        self.await_outcome("unhandled")

    def test_bolt_for_python_at_a_url(self):
        self.check_bolt([sys.executable, HERE / "bolt_app.py"], "http")

    def test_bolt_for_python_as_a_function(self):
        self.check_bolt([sys.executable, HERE / "bolt_app.py"], "lambda")

    def test_bolt_for_javascript_at_a_url(self):
        self.check_bolt(["node", HERE / "bolt_app.js"], "http")

    def test_bolt_for_javascript_as_a_function(self):
        self.check_bolt(["node", HERE / "bolt_app.js"], "lambda")

    def test_linears_verifier_takes_an_event_that_waited_over_a_minute(self):
        app = self.serve(["node", HERE / "linear_app.js"], free_port())
        gate = self.gate(LINEAR_TARGET=app)
        body = fixture("linear-agent-created.json").replace(
            "1790000000150", str(int(time.time() * 1000))
        )
        headers = {"Linear-Signature": digest(body)}
        self.assertEqual(post(app, body, headers)[0], 200)
        self.assertEqual(post(f"{gate}/linear", body, headers), (200, ""))
        self.await_outcome("handled")
        self.assertEqual(post(app, body, headers)[0], 400, "the original should be too old by now")
