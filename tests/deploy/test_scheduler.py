"""The scheduler, deployed with IAM enforced."""

import time

from deploy.stack import OnAStack, Target, command, mention
from loopback import eventually


class Scheduler(OnAStack):
    @classmethod
    def own_parameters(cls):
        return {"MaxRunningPerTenant": "1", "MaxAttempts": "1"}

    def finish(self, runs):
        for _ in range(runs):
            Target.statuses.put(200)
        self.come_to_rest()
        self.assertEqual(self.items("line#"), [])
        self.assertEqual({it["held"]["N"] for it in self.items("permits#") if "held" in it}, {"0"})

    def test_an_event_waits_for_its_tenants_permit(self):
        for send in (mention, command):
            Target.attempts.clear()
            self.assertEqual(self.post(send()), (200, ""))
            eventually("the first run", lambda: Target.attempts)
            self.assertEqual(self.post(send()), (200, ""))
            eventually("one in line", lambda: self.items("line#"))
            (tenant,) = self.tidegate("status")["tenants"]
            self.assertEqual((tenant["running"], tenant["waiting"]), (1, 1))
            self.finish(2)
            self.assertEqual(Target.attempts, ["1", "1"])

    def test_trouble_spends_no_attempt(self):
        for status in (429, 503):
            Target.statuses.put(status)
        self.assertEqual(self.post(mention("T2")), (200, ""))
        eventually("the third try", lambda: len(Target.attempts) == 3)
        self.assertTrue(self.tidegate("status")["tenants"][0]["held"])
        self.finish(1)
        self.assertEqual((Target.attempts, self.tidegate("status")["dead_letters"]), (["1"] * 3, 0))

    def test_a_plan_and_a_pause_reach_the_functions_and_the_sweeper_may_rescue(self):
        self.tidegate("plan set small --backlog 1")
        self.tidegate("plan assign small slack:T3")
        self.tidegate("pause slack:T3")
        time.sleep(5)
        self.assertEqual([self.post(mention("T3"))[0] for _ in range(2)], [200, 503])
        eventually("one in line", lambda: self.items("tenants#"))
        self.assertEqual(Target.attempts, [])

        # The pause ends with no word to the workers, so only the sweeper can find that it has.
        (rule,) = self.items("rule#slack:t3")
        del rule["paused"]
        table = self.aws.resource("ScheduleTable")
        self.aws.client("dynamodb").put_item(TableName=table, Item=rule)
        time.sleep(4)
        self.sweep()
        self.finish(1)
        self.assertEqual(Target.attempts, ["1"])
