"""The platforms' own libraries, unchanged, behind `tidegate dev`."""

import json
import sys
import time
import urllib.parse

from clients.gated import HERE, Gated, fixture
from loopback import SECRET, digest, free_port, post, slack_headers

ARN = "arn:aws:lambda:us-east-1:000000000000:function:bot"


class Clients(Gated):
    def check_bolt(self, command, mode):
        app = self.serve([*command, mode], free_port())
        target = ARN if mode == "lambda" else f"{app}/slack/events"
        settings = {"MAX_DETACHED": "1", "HANDLER_TIMEOUT": "8s"}
        gate = self.gate(SLACK_TARGET=target, AWS_ENDPOINT_URL_LAMBDA=app, **settings)
        self.assertTrue(*self.tidegate("doctor"))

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
        self.variables |= {"SLACK_SIGNING_SECRET": "", "LINEAR_WEBHOOK_SECRET": SECRET}
        app = self.serve(["node", HERE / "linear_app.js"], free_port())
        gate = self.gate(LINEAR_TARGET=app)
        self.assertTrue(*self.tidegate("doctor"))
        body = fixture("linear-agent-created.json").replace(
            "1790000000150", str(int(time.time() * 1000))
        )
        headers = {"Linear-Signature": digest(body)}
        self.assertEqual(post(app, body, headers)[0], 200)
        self.assertEqual(post(f"{gate}/linear", body, headers), (200, ""))
        self.await_outcome("handled")
        self.assertEqual(post(app, body, headers)[0], 400, "the original should be too old by now")
