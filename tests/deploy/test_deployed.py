"""The built template on a second implementation of AWS. With those beside them, these
tests make every call that the roles allow, so a missing permission or variable fails one.
"""

import io
import json
import tempfile
import time
import zipfile

from deploy.stack import OnAStack, Target, command, mention
from loopback import digest, eventually

# The emulated account has a quota of 128, the function does not answer a handshake, and the emulated
# gateway's host name does not resolve.
WARNINGS = [("concurrency", "warning"), ("linear target", "warning"), ("slack target", "warning")]


def echoing_function(aws):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        code = (
            "def handler(e, _): return e['headers'].get('x-tidegate-tenant', {'statusCode': 401})"
        )
        files.writestr("echo.py", code)
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "lambda.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = aws.client("iam").create_role(RoleName="echo", AssumeRolePolicyDocument=policy)["Role"][
        "Arn"
    ]
    return aws.client("lambda").create_function(
        FunctionName="echo",
        Runtime="python3.11",
        Handler="echo.handler",
        Role=role,
        Code={"ZipFile": archive.getvalue()},
    )["FunctionArn"]


class Deployed(OnAStack):
    @classmethod
    def own_parameters(cls):
        return {
            "MaxDetached": "2",
            "MaxDetachedPerTenant": "1",
            "BacklogShares": "off",
            "RetryBackoff": "1s",
            "WorkerConcurrency": "5",
            "LinearTargetFunction": echoing_function(cls.aws),
        }

    def test_one_is_admitted_one_rejected_the_work_is_done_and_the_counter_returns_to_zero(self):
        self.assertEqual(self.post(mention(), "/slack/events"), (200, ""))
        eventually("the first attempt", lambda: Target.attempts)
        self.assertEqual(self.post(mention())[0], 503)
        self.assertIn("at capacity", self.post(command())[1])
        status = self.tidegate("status")
        self.assertEqual((status["limit"], status["in_flight"]), (2, 1))
        Target.statuses.put(500)
        Target.statuses.put(200)
        self.come_to_rest()
        self.assertEqual(Target.attempts, ["1", "2"])

    def test_a_tenants_slot_is_given_back_when_the_fleet_is_full(self):
        answers = [self.post(mention(team))[0] for team in ["T1", "T2", "T3"]]
        self.assertEqual(answers, [200, 200, 503])
        self.assertNotIn("tenant#slack:T3#0", self.counters())
        Target.statuses.put(200)
        Target.statuses.put(200)
        self.come_to_rest()

    def test_a_command_goes_express_and_a_permanent_failure_is_dead_lettered(self):
        Target.statuses.put(400)
        self.assertEqual(self.post(command()), (200, ""))
        self.come_to_rest()
        (letter,) = self.tidegate("dlq list --reason permanent_failure")
        self.assertEqual(self.tidegate(f"dlq show {letter['id']}")[0]["attempts"], 1)
        (record,) = self.tidegate(f"explain {letter['event']}")["records"]
        self.assertEqual(record["outcome"], "dead-lettered")
        Target.statuses.put(200)
        self.assertEqual(self.tidegate(f"dlq replay {letter['id']}")["done"], 1)
        eventually("the replay", lambda: len(Target.attempts) == 2)
        self.come_to_rest()

    def await_parking(self):
        eventually("one that is parked", lambda: self.items("parked"))

    def test_the_sweeper_shelves_what_sqs_has_set_aside(self):
        self.aws.client("sqs").send_message(
            QueueUrl=self.aws.resource("DeadLetterQueue"),
            MessageBody="junk",
            MessageGroupId="g",
            MessageDeduplicationId="d",
        )
        eventually("a letter", lambda: self.sweep() or self.items("dead_letters"))
        self.assertEqual(self.tidegate("dlq drop --reason unreadable")["done"], 1)

    def test_a_last_retry_is_parked_and_then_admitted_or_dead_lettered(self):
        # A scheduled sweep could admit the parked event when ours is to give it up.
        schedules, rule = self.aws.client("events"), self.aws.resource("SweeperEachMinute")
        schedules.disable_rule(Name=rule)
        self.addCleanup(schedules.enable_rule, Name=rule)
        last_retry = {"X-Slack-Retry-Num": "3"}
        self.assertEqual(self.post(mention()), (200, ""))
        self.assertEqual(self.post(mention(), headers=last_retry), (200, ""))
        self.await_parking()
        self.sweep()
        self.assertEqual(self.tidegate("status")["queues"]["parked"], {"waiting": 1, "hidden": 0})
        Target.statuses.put(200)
        eventually("the parked event", lambda: self.sweep() or len(Target.attempts) == 2)

        self.assertEqual(self.post(mention(), headers=last_retry), (200, ""))
        self.await_parking()
        with self.with_variables("Sweeper", PARK_TIMEOUT="1ms"):
            self.sweep()
        self.assertEqual(self.tidegate("dlq drop --reason parked_too_long")["done"], 1)
        Target.statuses.put(200)
        self.come_to_rest()

    def test_live_control_reaches_the_deployed_ingress(self):
        self.addCleanup(self.tidegate, "open")
        self.assertEqual(self.tidegate("limit set slack:T5 7")["limits"][-1]["limit"], 7)
        self.tidegate("limit unset slack:T5")
        self.tidegate("block slack:T6")
        self.tidegate("close")
        # A new configuration starts a new instance, which reads the overrides at once.
        with self.with_variables("Ingress", SECRET_REVISION="2"):
            self.assertEqual(self.post(mention())[0], 503)
            self.assertEqual(self.post(mention("T6")), (200, ""))
            self.assertEqual(self.tidegate("status")["in_flight"], 0)
            self.tidegate("open")

    def test_doctor_checks_the_deployed_stack(self):
        results = self.doctor()
        # These two go by what the other tests have sent.
        results = {check: it for check, it in results.items() if check not in ("runs", "notices")}
        self.assertEqual([(it, results[it][0]) for it in sorted(results)], WARNINGS, results)
        self.assertIn("a callback did not reach the gate", results["slack target"][1])
        self.assertIn("a flood could take", results["concurrency"][1])
        with self.with_variables("Ingress", WORKER_CONCURRENCY="32", WORKER_TIMEOUT="301"):
            failed = {check for check, (result, _) in self.doctor().items() if result == "failed"}
        self.assertEqual(failed, {"timeouts", "worker", "concurrency"})
        # With a target function, each of 31 counts four times, and four of 128 are left.
        with self.with_variables("Ingress", WORKER_CONCURRENCY="31"):
            self.assertIn("a burst may be throttled", self.doctor()["concurrency"][1])

    def test_doctor_finds_what_sam_made_of_the_config_file(self):
        def compare(parameters):
            lines = "".join(f'{name} = "{value}"\n' for name, value in parameters.items())
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(f"[default.global.parameters.parameter_overrides]\n{lines}")
                file.flush()
                return self.doctor("--config-file", file.name).get("parameters")

        self.assertIsNone(compare(self.parameters))
        changed = self.parameters | {"RetryBackoff": "1s 500ms", "MaxAtempts": "5"}
        del changed["MaxDetached"]
        result, detail = compare(changed)
        self.assertEqual(result, "failed")
        for finding in ["RetryBackoff was cut", "nearest is MaxAttempts", "MaxDetached is not in"]:
            self.assertIn(finding, detail)

    def test_a_stop_has_a_queue_and_slots_of_its_own(self):
        stop = mention().replace("app_mention", "agent_session_stopped")
        self.assertEqual(self.post(stop), (200, ""))
        eventually("its run", lambda: Target.attempts)
        self.assertEqual(self.counters(), {"stops#0": 1, "stops#slack:T1#0": 1})
        self.assertEqual(self.tidegate("status")["stops_in_flight"], 1)
        Target.statuses.put(500)
        Target.statuses.put(200)
        self.come_to_rest()

    def test_a_send_that_fails_is_revoked(self):
        with self.with_variables(
            "Ingress", QUEUE_URL=f"{self.aws.endpoint}/000000000000/none.fifo"
        ):
            self.assertEqual(self.post(mention()), (503, "busy; not run"))
        self.come_to_rest()

    def test_both_functions_may_invoke_a_target_function(self):
        body = json.dumps(
            {"type": "Issue", "organizationId": "org", "webhookTimestamp": int(time.time() * 1000)}
        )
        signed = {"Linear-Signature": digest(body)}
        before = self.tidegate("status")["dead_letters"]
        self.assertEqual(self.post(body, "/linear", signed), (200, ""))
        self.come_to_rest()
        self.assertEqual(self.tidegate("status")["dead_letters"], before)
        with self.with_variables("Ingress", DISPATCH="sync"):
            self.assertEqual(self.post(body, "/linear", signed), (200, "linear:org"))

    def test_the_sweeper_frees_an_expired_slot(self):
        item = {
            "pk": {"S": "tenant#slack:T9#0"},
            "in_flight": {"N": "1"},
            "holders": {"BS": [bytes(16)]},
        }
        self.aws.client("dynamodb").put_item(
            TableName=self.aws.resource("CountersTable"), Item=item
        )
        self.sweep()
        self.assertNotIn("tenant#slack:T9#0", self.counters())

    def test_iam_is_really_enforced(self):
        iam, role = self.aws.client("iam"), self.aws.resource("SweeperRole")
        policy = iam.get_role_policy(RoleName=role, PolicyName="sweeper")["PolicyDocument"]
        iam.delete_role_policy(RoleName=role, PolicyName="sweeper")
        try:
            with self.assertRaisesRegex(AssertionError, "AccessDenied"):
                self.sweep()
        finally:
            iam.put_role_policy(
                RoleName=role, PolicyName="sweeper", PolicyDocument=json.dumps(policy)
            )
