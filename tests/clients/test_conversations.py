"""Bursts and forwarded notices, with the real frameworks."""

import itertools
import json
import sys
import urllib.parse

from clients.gated import HERE, Gated, fixture
from loopback import eventually, free_port, post, slack_headers

SERIAL = itertools.count(1)


def message(text, team, kind="app_mention", thread=None, name="slack-app-mention.json"):
    body = json.loads(fixture(name))
    ts = f"1700000001.{next(SERIAL):06}"
    body["event"] |= {"type": kind, "text": text, "blocks": [], "ts": ts, "thread_ts": thread or ts}
    if team:
        body["authorizations"][0]["team_id"] = team
    return json.dumps(body)


class Conversations(Gated):
    def check_bolt(self, command):
        app = self.serve(command, free_port())
        gate = self.gate(
            SLACK_TARGET=f"{app}/slack/events",
            COMPLETION="callback",
            WORKER_CONCURRENCY="1",
            STRATEGY="burst",
            DEBOUNCE_INTERVAL="1s",
            NOTICES="forward",
            WAIT_NOTICE_AFTER="2s",
            TENANT_RATE="2/h",
        )

        def send(body):
            self.assertEqual(post(f"{gate}/slack", body, slack_headers(body)), (200, ""))

        def await_post(installation, text):
            def is_posted():
                token = f"Bearer xoxb-{installation}"
                return any(it[0] == token and text in it[1] for it in self.slack.calls)

            eventually(f"{text} as {installation}", is_posted)

        for text, kind in [("slow", "message"), ("ferns", "app_mention"), ("please", "message")]:
            send(message(text, "TA", kind, thread="1700000000.000001"))
        eventually("the run", lambda: self.logged("run_started"))
        send(message("fail", "TB"))
        await_post("TB", "notice waiting")
        await_post("TA", "heard slow, ferns, please")
        await_post("TB", "notice failed")
        self.await_outcome("batched", 2)

        for text in ["second", "third"]:
            send(message(text, "TA"))
        await_post("TA", "notice over_rate")

        org_wide = json.loads(fixture("slack-event-org-install.json"))["authorizations"][0]
        send(message("fail", None, name="slack-event-org-install.json"))
        await_post(org_wide["enterprise_id"], "notice failed")

        fields = dict(urllib.parse.parse_qsl(fixture("slack-command-org-install.form")))
        fields |= {"enterprise_id": "ECOMMAND", "response_url": f"{self.slack_url}/response"}
        send(urllib.parse.urlencode(fields))
        await_post("ECOMMAND", "notice failed")
        self.assertEqual(sum("heard" in body for _, body in self.slack.calls), 2)

    def test_bolt_for_javascript(self):
        self.check_bolt(["node", HERE / "talking_app.js"])

    def test_bolt_for_python(self):
        self.check_bolt([sys.executable, HERE / "talking_app.py"])

    def test_chat_sdk_reads_a_burst_and_runs_the_rest_of_one_that_failed(self):
        app = self.serve(["node", HERE.parent / "helpers/chat_app.js"], free_port())
        gate = self.gate(SLACK_TARGET=app, COMPLETION="callback", STRATEGY="burst")
        for text in ["fail", "ferns", "moss"]:
            body = message(text, "TA", thread="1700000000.000001")
            self.assertEqual(post(f"{gate}/slack", body, slack_headers(body)), (200, ""))
        self.await_outcome("batched")
        self.assertIn("heard ferns, moss", self.slack.seen["/api/chat.postMessage"])
