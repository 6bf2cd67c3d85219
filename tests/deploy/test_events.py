"""A trial on a deployed stack, seen through its logs by the commands and by the console."""

import json
import subprocess
import tempfile

from deploy.stack import OnAStack, Target, mention
from loopback import ROOT, TIDEGATE, eventually


class Trial(OnAStack):
    @classmethod
    def own_parameters(cls):
        return {"Admission": "observe", "MaxDetached": "1"}

    def start(self, words):
        """Gives a function that reads what the command has printed so far."""
        output = self.enterContext(tempfile.NamedTemporaryFile("w+"))
        arguments = [TIDEGATE, *words.split(), *self.naming_the_stack()]
        process = subprocess.Popen(arguments, env=self.aws.variables, stdout=output)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)

        def printed():
            with open(output.name) as lines:
                return [json.loads(line) for line in lines if line.endswith("\n")]

        return printed

    def test_its_events_are_followed_explained_sized_and_replayed(self):
        followed = self.start("events --follow --tenant slack:t7")
        # They share a thread, so they run in order, and it is the one in the excess that fails.
        mentions = [mention("T7", thread_ts="1780000000.000001") for _ in range(2)]
        self.assertEqual([self.post(body)[0] for body in mentions], [200, 200])
        self.assertEqual(self.tidegate("status")["excess"], 1)
        for status in (200, 400):
            Target.statuses.put(status)
        self.come_to_rest()
        ends = {"would-reject", "handled", "dead-lettered"}
        eventually("both ends", lambda: ends <= {row["outcome"] for row in followed()})

        (tenant,) = self.tidegate("status")["recent"]["tenants"]
        self.assertEqual((tenant["admitted"], tenant["would_reject"]), (2, 1))
        self.assertEqual(self.tidegate("size")["peaks"]["in_flight"], 2)
        dead = self.tidegate("events --outcome dead-lettered")

        console = self.start("console")
        eventually("the console's URL", console)
        browse = ["node", ROOT / "tests/console/deployed.js", console()[0]["url"], "slack:T7"]
        subprocess.run(browse, check=True, timeout=300)
        Target.statuses.put(200)
        self.come_to_rest()

        def steps():
            (record,) = self.tidegate(f"explain {dead['ticket']}")["records"]
            return " ".join(step["step"] for step in record["timeline"])

        eventually("the replay's run", lambda: "run_ended" in steps())
        self.assertEqual(
            steps(),
            "admitted would_reject run_started run_failed dead_letter notice ended "
            "replayed run_started run_ended ended",
        )
