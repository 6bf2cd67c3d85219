"""A real Bolt app that reports back to the deployed stack, with IAM enforced."""

import time

from clients.gated import Gated
from deploy.stack import OnAStack
from helpers.platforms import Slack
from loopback import ROOT, eventually, free_port, post

WORKER_SECONDS, LEASE_SECONDS = 8, 9
# Past its first lease, so the ingress has to renew that.
RUN_SECONDS = WORKER_SECONDS + LEASE_SECONDS + 6


class Callbacks(OnAStack, Gated):
    @classmethod
    def own_parameters(cls):
        cls.app_port = free_port()
        return {
            "SlackTarget": f"http://127.0.0.1:{cls.app_port}/slack/events",
            "MaxRunningPerTenant": "1",
            "WorkerConcurrency": "4",
            "WorkerTimeout": str(WORKER_SECONDS),
            "HeartbeatTimeout": f"{LEASE_SECONDS}s",
            "HandlerTimeout": "3h",
            "Notices": "forward",
            "TenantRate": "3/h",
        }

    def setUp(self):
        Gated.setUp(self)
        self.serve(["node", ROOT / "tests/helpers/bolt_app.js"], self.app_port)

    def items(self, table):
        return self.aws.client("dynamodb").scan(TableName=self.aws.resource(table))["Items"]

    def ends(self, kind):
        records = [it for it in self.items("EventsTable") if f"/{kind}/" in it["pk"]["S"]]
        return sorted(
            (it["outcome"]["S"], it["attempts"]["N"]) for it in records if "outcome" in it
        )

    def test_a_run_outlives_its_worker_and_holds_its_conversation_and_its_permit(self):
        worker = self.aws.client("lambda").get_function_configuration(
            FunctionName=self.aws.resource("Worker")
        )
        api = self.aws.client("apigatewayv2").get_api(ApiId=self.aws.resource("Api"))
        self.assertEqual(worker["Environment"]["Variables"]["CALLBACK_URL"], api["ApiEndpoint"])
        gate = self.aws.api_url()
        self.enterContext(self.with_variables("Worker", CALLBACK_URL=gate))
        self.assertNotIn("slack target", self.doctor())
        self.assertEqual(post(f"{gate}/callback/forged.token/done", "", {})[0], 404)

        for text, conversation in ((f"work {RUN_SECONDS}", 0), ("throw 0", 0), ("work 0", 1)):
            self.assertEqual(self.post(Slack.message(text, conversation)), (200, ""))
        eventually("the run", lambda: "run began" in self.log.read_text())
        time.sleep(RUN_SECONDS - 3)
        status = self.tidegate("status")
        self.assertEqual((status["running"], status["waiting"]), (1, 2))
        self.assertEqual(self.log.read_text().count("run began"), 1)
        self.come_to_rest()
        self.assertEqual(self.ends("app_mention"), [("handled", "1")] * 2 + [("handled", "2")])
        held = {it["held"]["N"] for it in self.items("ScheduleTable") if "held" in it}
        self.assertEqual(held, {"0"})

        # The worker may count a rate, and admit a notice that it has been used up.
        notices = len(self.ends("tidegate_notice"))
        self.assertEqual(self.post(Slack.message("work 0", 2)), (200, ""))
        eventually("the notice", lambda: len(self.ends("tidegate_notice")) > notices)
        self.come_to_rest()
        self.assertIn(("over-rate", "0"), self.ends("app_mention"))
        self.assertEqual(self.tidegate("status")["rates"][0]["used"], 3)
