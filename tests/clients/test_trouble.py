"""A real Bolt app behind `tidegate dev`, when things go wrong."""

import itertools
import json
import re

from clients.gated import HERE, Gated, fixture
from loopback import eventually, free_port, post, slack_headers


def reaction(number):
    """An event whose listener takes a second, in one of forty threads."""
    body = json.loads(fixture("slack-reaction-added.json"))
    body["event_id"] = f"Ev{number}"
    body["event"]["item"]["ts"] = f"1790000000.{number % 40:06}"
    return json.dumps(body)


def send(gate, body):
    return post(f"{gate}/slack", body, slack_headers(body))[0]


class Trouble(Gated):
    def bolt(self, **variables):
        return self.serve(["node", HERE / "bolt_app.js", "http"], free_port(), **variables)

    def test_a_wrong_path_fails_doctor_and_loses_nothing(self):
        gate = self.gate(SLACK_TARGET=f"{self.bolt()}/slack/event", RETRY_BACKOFF="1s")
        passed, report = self.tidegate("doctor")
        failed = [it["check"] for it in report["checks"] if it["result"] == "failed"]
        self.assertEqual((passed, failed), (False, ["slack target"]))
        self.assertEqual(send(gate, reaction(1)), 200)
        self.await_outcome("dead-lettered")
        (letter,) = self.tidegate("dlq list")[1]
        self.assertIn("check the path in SLACK_TARGET", letter["error"])

    def test_a_token_store_that_fails_once_costs_one_attempt(self):
        app = self.bolt(FIRST_LOOKUP="throws")
        gate = self.gate(SLACK_TARGET=f"{app}/slack/events", RETRY_BACKOFF="1s")
        self.assertEqual(send(gate, reaction(1)), 200)
        self.await_outcome("handled")
        self.assertIn("401", self.logged("run_failed")[0]["error"])

    def test_a_listener_that_outlives_bolts_404_keeps_its_slot(self):
        app = self.bolt(FIRST_LOOKUP="slow")
        settings = {"MAX_DETACHED": "1", "HANDLER_TIMEOUT": "6s"}
        gate = self.gate(SLACK_TARGET=f"{app}/slack/events", **settings)
        self.assertEqual(send(gate, reaction(1)), 200)
        eventually("the listener", lambda: "run began" in self.log.read_text())
        self.assertEqual(send(gate, reaction(2)), 503)
        self.await_outcome("handled")

    def test_the_scheduler_waits_for_an_app_that_is_down_and_keeps_to_its_cap(self):
        port = free_port()
        settings = {"MAX_RUNNING_PER_TENANT": "2", "MAX_ATTEMPTS": "1"}
        gate = self.gate(SLACK_TARGET=f"http://127.0.0.1:{port}/slack/events", **settings)
        self.assertEqual([send(gate, reaction(number)) for number in range(8)], [200] * 8)
        eventually("a hold", lambda: self.tidegate("status")[1]["tenants"][0]["held"])
        self.serve(["node", HERE / "bolt_app.js", "http"], port)
        self.await_outcome("handled", 8)
        marks = re.findall(r"run (began|ended)", self.log.read_text())
        running = itertools.accumulate(1 if it == "began" else -1 for it in marks)
        self.assertEqual((len(marks), max(running)), (16, 2))
