"""A test that runs an app behind `tidegate dev`. Needs `cargo build` to have run."""

import json
import os
import subprocess
import tempfile
import unittest
import urllib.parse
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from loopback import (
    ROOT,
    SECRET,
    TIDEGATE,
    eventually,
    free_port,
    is_listening,
    serving,
)

HERE = Path(__file__).parent
TOKEN = "the-connectors-token"
SUCCESS = json.dumps(
    {"ok": True, "user_id": "U0KETTLEBT", "bot_id": "B1", "team_id": "T1"}
    | {"data": {"agentActivityCreate": {"success": True, "lastSyncId": 1}}}
)


def fixture(name):
    return (ROOT / "tests/fixtures" / name).read_text()


class Slack(BaseHTTPRequestHandler):
    """Stands in for Slack, for Linear, or for a gate.

    It answers anything with success, after what a test has put in `statuses` for the path. Each of
    those is a status, or a status and a body.
    """

    @classmethod
    def unused(cls):
        """A kind with records of its own, which an earlier test's late request cannot reach."""
        records = {"seen": {}, "statuses": {}, "calls": [], "paths": [], "bodies": []}
        return type(cls.__name__, (cls,), records)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0)).decode()
        text = self.seen[self.path] = urllib.parse.unquote_plus(body)
        self.paths.append(self.path)
        self.bodies.append(text)
        self.calls.append((self.headers["authorization"], text))
        answer = (self.statuses.get(self.path) or [200]).pop(0)
        status, reply = answer if isinstance(answer, tuple) else (answer, SUCCESS)
        reply = reply.encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class Gated(unittest.TestCase):
    def setUp(self):
        self.slack, self.processes = Slack.unused(), {}
        self.slack_url = self.enterContext(serving(self.slack))
        self.log = Path(self.enterContext(tempfile.TemporaryDirectory()), "log")
        self.variables = {
            "PATH": os.environ["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "SLACK_SIGNING_SECRET": SECRET,
            "SLACK_API_URL": f"{self.slack_url}/api/",
        }

    def spawn(self, command, **variables):
        with self.log.open("a") as log:
            variables = self.variables | variables
            process = subprocess.Popen(command, env=variables, stdout=log, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def connect(self, gate, app, *flags, token=TOKEN, platform="slack"):
        """Starts a connector. It is given no signing secret and no credentials."""
        before = self.log.read_text().count("Connected to")
        command = [TIDEGATE, "connect", "--url", gate, "--to", f"{platform}={app}", *flags]
        process = self.spawn(["env", "--ignore-environment", f"CONNECT_TOKEN={token}", *command])
        eventually("the connector", lambda: self.log.read_text().count("Connected to") > before)
        return process

    def serve(self, command, port, **variables):
        process = self.processes[port] = self.spawn(command, **{"PORT": str(port)} | variables)
        eventually("a listener", lambda: is_listening(port) or process.poll() is not None)
        self.assertIsNone(process.poll(), self.log.read_text())
        return f"http://127.0.0.1:{port}"

    def gate(self, binary=TIDEGATE, **variables):
        port = free_port()
        self.gate_port = str(port)
        return self.serve([binary, "dev", "--port", str(port)], port, **variables)

    def tidegate(self, words):
        """Gives whether the command succeeded, and its report."""
        arguments = [TIDEGATE, *words.split(), "--local", self.gate_port, "--json"]
        run = subprocess.run(arguments, env=self.variables, capture_output=True, check=False)
        return run.returncode == 0, json.loads(run.stdout)

    def logged(self, message):
        # What follows the last newline is a line that is still being written.
        *lines, _ = self.log.read_text().split("\n")
        return [json.loads(line) for line in lines if f'"message":"{message}"' in line]

    def await_outcome(self, outcome, count=1):
        eventually(outcome, lambda: self.log.read_text().count(f'"outcome":"{outcome}"') == count)
