"""Stacks of the last release, upgraded while they hold work. Needs `tests/upgrade/build` to have run."""

import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import ClassVar

from deploy.bundle import unpacked
from deploy.stack import OnAStack, Target, mention
from loopback import ROOT, SECRET, TIDEGATE, eventually, post

WORK = ROOT / "target/upgrade"
BINARIES = WORK / "target/debug"
RELEASED_CLI = BINARIES / "tidegate"


class OnAReleasedStack(OnAStack):
    secrets: ClassVar = {"SLACK_SIGNING_SECRET": SECRET}

    @classmethod
    def template(cls):
        """The release's own, as `sam build` would leave it."""
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        text, *parts = (WORK / "released/template.yaml").read_text().split("CodeUri: .")
        for function, rest in zip(["ingress", "worker", "sweeper"], parts, strict=True):
            (folder / function).mkdir()
            bootstrap = folder / function / "bootstrap"
            subprocess.run(["strip", "-o", bootstrap, BINARIES / function], check=True)
            text += f"CodeUri: {function}{rest}"
        (folder / "template.yaml").write_text(text)
        return folder / "template.yaml"

    def upgrade(self, *flags):
        """Gives the three settings whose defaults have changed."""
        with unpacked(self.aws) as bundle:
            self.assertTrue(bundle.deployed(*flags)["changed"])
        self.assertFalse(self.tidegate("status")["paused"])
        ingress = self.aws.client("lambda").get_function_configuration(
            FunctionName=self.aws.resource("Ingress")
        )
        variables = ingress["Environment"]["Variables"]
        return [variables[it] for it in ["COMPLETION", "HANDLER_TIMEOUT", "DETACH_TIMEOUT"]]

    def outcomes(self):
        records = self.aws.client("dynamodb").scan(TableName=self.aws.resource("EventsTable"))
        events = [it for it in records["Items"] if it["pk"]["S"].startswith("event#")]
        return Counter(it["outcome"]["S"] for it in events)


class AnsweringLast(OnAReleasedStack):
    @classmethod
    def own_parameters(cls):
        times = {"HandlerTimeout": "100s", "WorkerTimeout": "120", "RetryBackoff": "1s"}
        return times | {"MaxAttempts": "2", "WorkerConcurrency": "5", "Scheduler": "fifo"}

    def accepted(self, team, retry=0):
        body = mention(team)
        self.assertEqual(self.post(body, headers={"X-Slack-Retry-Num": str(retry)})[0], 200)
        return body

    def test_every_event_ends_properly_and_the_overrides_hold(self):
        for words in ["limit set fleet 3", "limit set slack:TSMALL 1", "block slack:TBAD"]:
            self.tidegate(words, RELEASED_CLI)
        for _ in range(2):
            Target.statuses.put(500)
        dead = self.accepted("T1")
        eventually("a dead letter", lambda: self.tidegate("status", RELEASED_CLI)["dead_letters"])
        self.come_to_rest()
        running = self.accepted("T1")
        eventually("a run", lambda: running in Target.bodies)
        queued = [self.accepted("T1"), self.accepted("TSMALL")]
        parked = self.accepted("T1", retry=3)
        self.assertEqual(self.post(mention())[0], 503)

        command = [TIDEGATE, "status", *self.naming_the_stack()]
        refusal = subprocess.run(command, env=self.aws.variables, capture_output=True, check=False)
        self.assertEqual((refusal.returncode, refusal.stdout), (1, b""))
        self.assertIn(b"runs a release from before 0.2.0", refusal.stderr)

        self.assertEqual(self.upgrade(), ["auto", "100s", ""])
        status = self.tidegate("status")
        self.assertEqual([status[it] for it in ["limit", "in_flight", "dead_letters"]], [3, 3, 1])
        eventually("the parked event in the table", lambda: self.items("parked"))
        self.assertEqual(Target.bodies[:3], [dead, dead, running])

        # Unlike Lambda, ministack kills a running function as it replaces it. So that run is lost,
        # and a new worker takes the event over when the old one's lease ends.
        for _ in range(6):
            Target.statuses.put(200)
        eventually("the takeover", lambda: Target.bodies.count(running) == 2, seconds=180)
        self.come_to_rest()
        self.sweep()
        self.tidegate("dlq replay --all")
        eventually("every run", lambda: len(Target.bodies) == 8)
        self.come_to_rest()
        events = [running, *queued, parked, dead]
        self.assertEqual(Counter(Target.bodies[3:]), Counter(events))
        self.assertEqual(self.outcomes(), {"handled": len(events)})
        status = self.tidegate("status")
        self.assertEqual({sum(it.values()) for it in status["queues"].values()}, {0})

        self.accepted("TBAD")
        small = self.accepted("TSMALL")
        self.assertEqual(self.post(mention("TSMALL"))[0], 503)
        Target.statuses.put(200)
        self.come_to_rest()
        self.assertEqual(Target.bodies[8:], [small])


class ReportingBack(OnAReleasedStack):
    @classmethod
    def own_parameters(cls):
        times = {"HandlerTimeout": "1h", "DetachTimeout": "6h", "HeartbeatTimeout": "10m"}
        workers = {"Scheduler": "fair", "WorkerConcurrency": "4", "WorkerInvocations": "8"}
        # A busy machine must have taken both messages of a burst before its quiet time is over.
        bursts = {"Strategy": "burst", "DebounceInterval": "15s"}
        return times | workers | bursts | {"Completion": "callback"}

    def report(self, run, verb):
        """The host name in the callback's URL does not resolve everywhere."""
        _, token = json.loads(Target.bodies[run])["tidegate"]["callback"].split("/callback/")
        return post(f"{self.aws.api_url()}/callback/{token}/{verb}", "", {})[0]

    def write_twice_in(self, thread):
        for _ in range(2):
            self.assertEqual(self.post(mention(thread_ts=thread))[0], 200)

    def test_an_open_burst_reports_to_the_new_release_and_a_waiting_one_follows_it(self):
        for words in ["plan set small --running 1", "plan assign small slack:T1"]:
            self.tidegate(words, RELEASED_CLI)
        Target.statuses.put(200)
        self.write_twice_in("1770000000.000001")
        eventually("the first run", lambda: Target.bodies, seconds=180)
        self.assertEqual(self.report(0, "alive"), 200)
        self.write_twice_in("1780000000.000001")
        # ministack kills a function that it replaces, so the old worker must have made its last write.
        dynamodb, table = self.aws.client("dynamodb"), self.aws.resource("ScheduleTable")
        eventually("one in line", lambda: "joined_at" in str(dynamodb.scan(TableName=table)))

        settings = self.upgrade("--set", f"CallbackUrl={self.aws.api_url()}")
        self.assertEqual(settings, ["callback", "1h", "6h"])
        self.assertEqual(self.tidegate("plan of slack:T1")["plan"], "small")
        self.assertEqual((self.report(0, "alive"), len(Target.bodies)), (200, 1))
        Target.statuses.put(200)
        self.assertEqual(self.report(0, "done"), 200)
        # The old worker hid its first message for up to two minutes.
        eventually("the burst's run", lambda: len(Target.bodies) == 2, seconds=180)
        bursts = [json.loads(body)["tidegate"]["burst"] for body in Target.bodies]
        threads = [[it["event"]["thread_ts"] for it in burst] for burst in bursts]
        self.assertEqual(threads, [["1770000000.000001"] * 2, ["1780000000.000001"] * 2])
        self.assertEqual(self.report(1, "done"), 200)
        self.come_to_rest(seconds=180)
        self.assertEqual(
            (self.outcomes(), Target.attempts), ({"handled": 2, "batched": 2}, ["1"] * 2)
        )
