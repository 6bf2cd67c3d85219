"""The fair scheduler, deployed with IAM enforced."""

import json
import time

from deploy.stack import OnAStack, Target, command, mention
from loopback import eventually

# A message that is not woken comes back by itself after at least this many seconds.
UNWOKEN = 90


class Fair(OnAStack):
    @classmethod
    def own_parameters(cls):
        return {"Scheduler": "fair", "MaxRunningPerTenant": "1", "MaxAttempts": "1"}

    def items(self, prefix):
        table = self.aws.resource("ScheduleTable")
        items = self.aws.client("dynamodb").scan(TableName=table)["Items"]
        return [it for it in items if it["pk"]["S"].startswith(prefix)]

    def invoke_beside_the_mapping(self, queue):
        """ministack gives a FIFO queue one invocation at a time, so this makes the second."""
        sqs, url = self.aws.client("sqs"), self.aws.resource(queue)
        described = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])
        (message,) = sqs.receive_message(QueueUrl=url, AttributeNames=["All"])["Messages"]
        record = {
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "eventSourceARN": described["Attributes"]["QueueArn"],
        }
        self.aws.client("lambda").invoke(
            FunctionName=self.aws.resource("Worker"), Payload=json.dumps({"Records": [record]})
        )

    def finish(self, runs):
        for _ in range(runs):
            Target.statuses.put(200)
        self.come_to_rest()
        self.assertEqual(self.items("line#"), [])
        self.assertEqual([it for it in self.items("permits#") if "runs" in it], [])

    def test_an_event_waits_for_its_tenants_permit_and_is_woken(self):
        for send, queue in ((mention, "MainQueue"), (command, "ExpressQueue")):
            began = time.monotonic()
            Target.attempts.clear()
            self.assertEqual(self.post(send()), (200, ""))
            eventually("the first run", lambda: Target.attempts)
            self.assertEqual(self.post(send()), (200, ""))
            self.invoke_beside_the_mapping(queue)
            self.assertEqual(len(self.items("line#")), 1)
            (tenant,) = self.tidegate("status")["tenants"]
            self.assertEqual((tenant["running"], tenant["waiting"]), (1, 1))
            self.finish(2)
            self.assertLess(time.monotonic() - began, UNWOKEN)
            self.assertEqual(Target.attempts, ["1", "1"])

    def test_trouble_spends_no_attempt(self):
        for status in (429, 503):
            Target.statuses.put(status)
        self.assertEqual(self.post(mention("T2")), (200, ""))
        eventually("the second probe", lambda: len(Target.attempts) == 3)
        self.assertTrue(self.tidegate("status")["tenants"][0]["held"])
        self.finish(1)
        self.assertEqual((Target.attempts, self.tidegate("status")["dead_letters"]), (["1"] * 3, 0))

    def test_a_plan_and_a_pause_reach_the_functions_and_the_sweeper_may_wake(self):
        self.tidegate("plan set small --backlog 1")
        self.tidegate("plan assign small slack:T3")
        self.tidegate("pause slack:T3")
        time.sleep(5)
        self.assertEqual([self.post(mention("T3"))[0] for _ in range(2)], [200, 503])
        eventually(
            "one in line", lambda: any("paused_until" in it for it in self.items("tenants#"))
        )
        self.assertEqual(Target.attempts, [])

        # With its mark gone the tenant has a turn, and only the sweeper is there to give it.
        (waiter,) = self.items("line#")
        (standing,) = (it for it in self.items("tenants#") if "paused_until" in it)
        del standing["paused_until"]
        table = self.aws.resource("ScheduleTable")
        self.aws.client("dynamodb").put_item(TableName=table, Item=standing)
        self.sweep()
        eventually("its return", lambda: self.items("line#")[0]["due_at"] != waiter["due_at"])
        hidden_for = int(self.items("line#")[0]["due_at"]["N"]) - int(waiter["due_at"]["N"])
        self.assertLess(hidden_for, 19_000)

        self.tidegate("resume slack:T3")
        self.finish(1)
