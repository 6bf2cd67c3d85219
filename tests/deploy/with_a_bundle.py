"""What the tests of `tidegate deploy` share."""

import json
import os
import pty
import select
import subprocess

from deploy.bundle import unpacked
from deploy.emulated_aws import STACK, account
from deploy.stack import InAnAccount, serving_target
from loopback import SECRET, eventually

FEW_WORKERS = ["--set", "WorkerConcurrency=5"]
SLACK = {"SLACK_SIGNING_SECRET": SECRET}
# The answers of someone who uses only Slack.
SKIP_THE_REST = [
    (f"signing secret for {it}", "") for it in ("Linear", "GitHub", "Standard Webhooks")
]


class WithABundle(InAnAccount):
    def setUp(self):
        super().setUp()
        self.target = self.enterContext(serving_target())
        self.aws = self.enterContext(account())
        self.bundle = self.enterContext(unpacked(self.aws))

    def answer(self, *answers, flags=()):
        """Deploys at a terminal, where each answer follows its prompt. Gives all that was shown."""
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        cli = subprocess.Popen(
            [*self.bundle.command, *FEW_WORKERS, *flags], env=self.bundle.variables, **streams
        )
        self.addCleanup(cli.kill)
        self.addCleanup(os.close, theirs)
        shown = bytearray()

        def is_quiet():
            ready = select.select([ours], [], [], 0.2)[0]
            shown.extend(os.read(ours, 1 << 16) if ready else b"")
            return not ready

        for prompt, answer in answers:
            eventually(prompt, lambda prompt=prompt: is_quiet() and prompt.encode() in shown)
            os.write(ours, f"{answer}\n".encode())
        eventually("its end", lambda: is_quiet() and cli.poll() is not None)
        eventually("its last words", is_quiet)
        return cli.returncode, shown.decode()

    def stacks(self):
        return self.aws.client("cloudformation").describe_stacks()["Stacks"]

    def stored_secret(self):
        stored = self.aws.client("secretsmanager").get_secret_value(SecretId=STACK)
        return json.loads(stored["SecretString"])
