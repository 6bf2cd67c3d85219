"""What the tests of a deployed stack share. Needs what .ci/run builds and packages."""

import contextlib
import itertools
import json
import queue
import subprocess
import unittest
from http.server import BaseHTTPRequestHandler
from typing import ClassVar

from deploy.emulated_aws import STACK, account
from loopback import ROOT, SECRET, TIDEGATE, eventually, post, serving, slack_headers

BUILT = ROOT / "target/ci/sam/template.yaml"
NUMBERS = itertools.count(1)


class Target(BaseHTTPRequestHandler):
    """Answers a handshake or a notice, and holds any other request until the test gives it a status."""

    attempts: ClassVar = []
    bodies: ClassVar = []
    statuses = queue.Queue()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if b"url_verification" in body or b"tidegate_notice" in body:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)
            return
        self.bodies.append(without_its_offer(body.decode()))
        self.attempts.append(self.headers["x-tidegate-attempt"])
        self.send_response(self.statuses.get(timeout=240))
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def without_its_offer(body):
    """Gives back what `mention` made, for an event that runs alone."""
    if not body.startswith("{") or "offer" not in json.loads(body).get("tidegate", {}):
        return body
    return json.dumps({name: it for name, it in json.loads(body).items() if name != "tidegate"})


def mention(team="T1", **fields):
    ts = f"1790000000.{next(NUMBERS):06}"
    event = {"type": "app_mention", "user": "U1", "channel": "C1", "ts": ts}
    return json.dumps({"type": "event_callback", "team_id": team, "event": event | fields})


def command():
    return f"command=%2Fask&team_id=T1&trigger_id={next(NUMBERS)}"


def serving_target():
    return serving(Target, "/slack/events")


class InAnAccount(unittest.TestCase):
    def setUp(self):
        Target.attempts.clear()
        Target.bodies.clear()
        Target.statuses = queue.Queue()

    def post(self, body, path="/slack", headers=None):
        headers = {"Host": self.aws.api_host()} | slack_headers(body) | (headers or {})
        return post(self.aws.endpoint + path, body, headers)

    def naming_the_stack(self):
        return ["--stack", STACK, "--url", self.aws.api_url(), "--json"]

    def tidegate(self, words, program=TIDEGATE):
        arguments = [program, *words.split(), *self.naming_the_stack()]
        run = subprocess.run(
            arguments, env=self.aws.variables, capture_output=True, text=True, check=False
        )
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        return json.loads(run.stdout)

    def doctor(self, *flags):
        """Gives the checks that are not ok."""
        arguments = [TIDEGATE, "doctor", *self.naming_the_stack(), *flags]
        run = subprocess.run(arguments, env=self.aws.variables, capture_output=True, check=False)
        checks = json.loads(run.stdout)["checks"]
        return {it["check"]: (it["result"], it["detail"]) for it in checks if it["result"] != "ok"}

    def counters(self):
        items = self.aws.client("dynamodb").scan(TableName=self.aws.resource("CountersTable"))[
            "Items"
        ]
        counts = {it["pk"]["S"]: int(it["in_flight"]["N"]) for it in items if "in_flight" in it}
        return {key: count for key, count in counts.items() if count or ":" in key}

    def items(self, prefix):
        table = self.aws.resource("ScheduleTable")
        items = self.aws.client("dynamodb").scan(TableName=table)["Items"]
        return [it for it in items if it["pk"]["S"].startswith(prefix)]

    def come_to_rest(self, seconds=90):
        what = "the counter at zero, and no tenant item"
        eventually(what, lambda: self.counters() == {}, seconds)

    def sweep(self):
        reply = self.aws.client("lambda").invoke(
            FunctionName=self.aws.resource("Sweeper"), Payload=b"{}"
        )
        self.assertNotIn("FunctionError", reply, reply["Payload"].read())

    @contextlib.contextmanager
    def with_variables(self, function, **changes):
        client, name = self.aws.client("lambda"), self.aws.resource(function)
        before = client.get_function_configuration(FunctionName=name)["Environment"]["Variables"]

        def configure(variables):
            client.update_function_configuration(
                FunctionName=name, Environment={"Variables": variables}
            )
            waiter = client.get_waiter("function_updated")
            waiter.wait(FunctionName=name, WaiterConfig={"Delay": 1, "MaxAttempts": 30})

        configure(before | changes)
        try:
            yield
        finally:
            configure(before)


class OnAStack(InAnAccount):
    secrets: ClassVar = {"SLACK_SIGNING_SECRET": SECRET, "LINEAR_WEBHOOK_SECRET": SECRET}
    is_spoiled = False

    @classmethod
    def template(cls):
        return BUILT

    @classmethod
    def setUpClass(cls):
        target = cls.enterClassContext(serving_target())
        cls.aws = cls.enterClassContext(account())
        secrets = json.dumps(cls.secrets)
        cls.aws.client("secretsmanager").create_secret(Name="tidegate", SecretString=secrets)
        cls.parameters = {"SlackTarget": target} | cls.own_parameters()
        cls.aws.deploy(cls.template(), cls.parameters)

    def setUp(self):
        if self.is_spoiled:
            self.doClassCleanups()
            self.setUpClass()
        super().setUp()

    def run(self, result):
        """A failed test may leave runs, letters or a pause, so the next gets a stack of its own."""
        before = len(result.failures + result.errors)
        super().run(result)
        type(self).is_spoiled = len(result.failures + result.errors) > before
        return result
