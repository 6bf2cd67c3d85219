"""Apps behind `tidegate connect`, on a stack that `tidegate deploy` makes, with IAM enforced."""

import json
import re
import time

from clients.gated import Gated, fixture
from deploy.stack import Target, mention
from deploy.with_a_bundle import SKIP_THE_REST, SLACK, WithABundle
from helpers.platforms import Slack
from loopback import ROOT, eventually, free_port

WORKER_SECONDS, LEASE_SECONDS = 8, 9
RUN_SECONDS = WORKER_SECONDS + LEASE_SECONDS + 6


class ThroughAConnector(WithABundle, Gated):
    def setUp(self):
        Gated.setUp(self)
        WithABundle.setUp(self)

    def outcomes(self):
        table = self.aws.resource("EventsTable")
        items = self.aws.client("dynamodb").scan(TableName=table)["Items"]
        return sorted(it["outcome"]["S"] for it in items if "outcome" in it)

    def deploy_at_a_terminal(self):
        """Gives the token."""
        settings = [f"WorkerTimeout={WORKER_SECONDS}", f"HeartbeatTimeout={LEASE_SECONDS}s"]
        status, shown = self.answer(
            ("signing secret for Slack", SLACK["SLACK_SIGNING_SECRET"]),
            ("or `connect` if it has no public URL", "Connect"),
            *SKIP_THE_REST,
            ("Go ahead?", "y"),
            flags=[f"--set={it}" for it in settings],
        )
        self.assertEqual(status, 0, shown)
        command = r"CONNECT_TOKEN=(\w+) tidegate connect --url http\S+ --to slack=http://localhost"
        (token,) = re.findall(command, shown)
        self.assertEqual(self.stored_secret(), SLACK | {"CONNECT_TOKEN": token})
        again = self.bundle.deployed()
        self.assertEqual((again["changed"], token in json.dumps(again)), (False, False))
        return token

    def check_bolt(self, token):
        port = free_port()
        app = self.serve(["node", ROOT / "tests/helpers/bolt_app.js"], port) + "/slack/events"
        self.assertEqual(self.doctor()["slack target"][0], "failed")
        self.assertEqual(self.post(Slack.message("work 0", 0)), (200, ""))
        connector = self.connect(self.aws.api_url(), app, "--name", "laptop", token=token)
        self.assertNotIn("slack target", self.doctor())
        self.assertEqual([it["name"] for it in self.tidegate("status")["connectors"]], ["laptop"])

        self.assertEqual(
            self.post(Slack.command(response_url=f"{self.slack_url}/response"))[0], 200
        )
        eventually("the command", lambda: "The answer" in self.slack.seen.get("/response", ""))
        self.come_to_rest()
        self.assertEqual(self.post(fixture("slack-view-submission.form")), (200, ""))

        self.assertEqual(self.post(Slack.message("work 600", 1)), (200, ""))
        eventually("the turn", lambda: "work 600" in self.log.read_text())
        self.assertEqual(self.post(Slack.stop(conversation=1)), (200, ""))
        self.come_to_rest()
        # The app has no listener for the stop itself.
        self.assertEqual(self.outcomes(), ["cancelled", "handled", "handled", "unhandled"])
        connector.terminate()
        self.assertEqual(connector.wait(30), 0)

    def check_a_plain_app(self, token):
        self.connect(self.aws.api_url(), self.target, token=token)
        self.assertEqual(self.post(mention()), (200, ""))
        eventually("the run", lambda: Target.attempts == ["1"])
        time.sleep(RUN_SECONDS)
        self.assertEqual(self.tidegate("status")["running"], 1)
        Target.statuses.put(200)
        self.come_to_rest()
        self.assertEqual((Target.attempts, self.outcomes().count("handled")), (["1"], 3))

    def test_bolt_gets_every_shape_and_a_plain_apps_run_outlives_the_workers_timeout(self):
        token = self.deploy_at_a_terminal()
        self.check_bolt(token)
        self.check_a_plain_app(token)
        self.sweep()
