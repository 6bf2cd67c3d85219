"""`tidegate deploy`, from a bundle and with nothing on the PATH."""

import hashlib
import json
import subprocess

from deploy.emulated_aws import STACK
from deploy.stack import Target, mention
from deploy.with_a_bundle import FEW_WORKERS, SKIP_THE_REST, SLACK, WithABundle
from loopback import SECRET, eventually


class FromABundle(WithABundle):
    def test_it_asks_deploys_checks_and_then_upgrades_with_no_questions(self):
        status, shown = self.answer(
            ("signing secret for Slack", f" {SECRET}"),
            ("takes events from Slack", "bot.example.com"),
            ("must be `connect`, or begin with", self.target),
            *SKIP_THE_REST,
            ("Go ahead?", "y"),
        )
        self.assertEqual(status, 0, shown)
        self.assertRegex(shown, r"(?s)slack handshake +ok.*URL for Slack: http://\S+/slack")
        self.assertNotIn("will not bound", shown)
        self.assertNotIn(SECRET, shown)
        Target.statuses.put(200)
        self.assertEqual(self.post(mention()), (200, ""))
        eventually("the run", lambda: Target.attempts == ["1"])
        self.come_to_rest()

        self.assertFalse(self.bundle.deployed()["changed"])
        report = self.bundle.deployed("--set", "max_detached = 7", secrets={"slack_bot_token": "x"})
        self.assertTrue(report["changed"])
        self.assertEqual(self.stored_secret(), SLACK | {"SLACK_BOT_TOKEN": "x"})
        status = self.tidegate("status")
        self.assertEqual((status["limit"], status["scheduler"]), (7, "fair"))

        self.change_template("ParkedQueue", "OtherQueue")
        refused = self.bundle.deploy("--yes", secrets={"SLACK_BOT_TOKEN": "y"})
        self.assertRegex(refused.stderr, "would delete ParkedQueue.*--allow-data-loss")
        self.assertIn("Parked", self.aws.resource("ParkedQueue"))
        self.assertEqual(self.stored_secret()["SLACK_BOT_TOKEN"], "x")
        self.bundle.deployed("--allow-data-loss", "--bundle", str(self.bundle.folder))
        self.assertIn("Other", self.aws.resource("OtherQueue"))

    def test_a_stack_of_anothers_is_left_alone(self):
        theirs = json.dumps({"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}})
        self.aws.client("cloudformation").create_stack(StackName=STACK, TemplateBody=theirs)
        run = self.bundle.deploy("--yes", "--slack-target", self.target, secrets=SLACK)
        self.assertIn("is not Tidegate's", run.stderr)
        self.assertEqual(len(self.stacks()), 1)

    def test_a_first_deploy_that_is_refused_or_rolled_back_names_the_cause_and_can_be_redone(self):
        # The later target stands, though a function is what the template prefers.
        function = "SlackTargetFunction=arn:aws:lambda:us-east-1:000000000000:function:gone"
        flags = ["--set", function, "--set", f"SlackTarget={self.target}", *FEW_WORKERS]
        self.change_template("AWS::CloudWatch::Dashboard", "AWS::Nothing::AtAll")
        failed = self.bundle.deploy("--yes", *flags, secrets=SLACK)
        self.assertRegex(failed.stderr, "cannot deploy stack.*AWS::Nothing::AtAll")
        self.change_template("AWS::Nothing::AtAll", "AWS::CloudWatch::Dashboard")

        retention, no_fifo_name = "MessageRetentionPeriod: 345600", "QueueName: parked"
        self.change_template(retention, no_fifo_name)
        failed = self.bundle.deploy("--yes", *flags, secrets=SLACK)
        self.assertRegex(failed.stderr, "now ROLLBACK_COMPLETE: ParkedQueue: .*fifo suffix")
        self.change_template(no_fifo_name, retention)
        self.assertTrue(self.bundle.deployed(*flags, secrets=SLACK)["changed"])

    def change_template(self, old, new):
        template, sums = self.bundle.folder / "template.yaml", self.bundle.folder / "SHA256SUMS"
        before = hashlib.sha256(template.read_bytes()).hexdigest()
        template.write_text(template.read_text().replace(old, new))
        after = hashlib.sha256(template.read_bytes()).hexdigest()
        sums.write_text(sums.read_text().replace(before, after))

    def test_a_mistake_or_a_no_leaves_the_account_as_it_was(self):
        target = ["--yes", "--slack-target", self.target]
        answering_last = [*target, "--set", "Completion=response"]
        for flags, secrets, expected in [
            ([], SLACK, "pass --yes"),
            (["--yes"], None, "a signing secret is needed"),
            (["--yes"], SLACK, "pass --slack-target"),
            (["--yes"], {"GITHUB_WEBHOOK_SECRET": SECRET}, "pass --github-target"),
            (target, SLACK | {"GITHUB_APP_ID": 7, "GITHUB_PRIVATE_KEY": "a.pem"}, "whole text"),
            (target, None, "give SLACK_SIGNING_SECRET"),
            (target, {"SLACK_SECRET": SECRET}, "may have only SLACK_SIGNING_SECRET"),
            (target, [SECRET], "is not a JSON object"),
            ([*target, "--set", "MaxDetatched=1"], SLACK, "the nearest is MaxDetached"),
            ([*target, "--set", "Architecture=arm64"], SLACK, "must be one of x86_64"),
            ([*answering_last, "--set", "HandlerTimeout=14m"], SLACK, "WORKER_TIMEOUT"),
            ([*target, "--set", "SlackEvents=app_mentions"], SLACK, "the nearest is app_mention"),
            ([*target, "--secrets", json.dumps(SLACK)], None, "cannot read the file"),
            ([*target, "--bundle", "/dev"], SLACK, "/dev is not an unpacked release bundle"),
        ]:
            run = self.bundle.deploy(*flags, secrets=secrets)
            self.assertEqual((run.returncode, run.stdout), (1, ""))
            self.assertIn(expected, run.stderr)
            self.assertNotIn(SECRET, run.stderr)
        answers = [("secret for Slack", ""), ("secret for Linear", SECRET)]
        answers += [("events from Linear", self.target), *SKIP_THE_REST[1:], ("ahead?", "n")]
        status, shown = self.answer(*answers, flags=["--set", "Completion=response"])
        self.assertEqual(status, 1, shown)
        self.assertIn("It sets Completion, LinearTarget", shown)
        self.assertIn("the limits will not bound its work", shown)
        (self.bundle.folder / "functions/worker.zip").write_bytes(b"cut short")
        self.assertIn("worker.zip does not match", self.bundle.deploy("--yes").stderr)
        secrets = self.aws.client("secretsmanager").list_secrets()["SecretList"]
        self.assertEqual((self.stacks(), secrets), ([], []))

    def test_it_holds_what_its_checksums_list_and_a_template_that_can_be_sent_inline(self):
        folder = self.bundle.folder
        subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=folder, check=True)
        helpers = sorted(it.suffix for it in (folder / "helpers").iterdir())
        self.assertEqual(helpers, [".tgz", ".whl"])
        template = (folder / "template.yaml").read_text()
        self.assertNotIn("cargolambda", template)
        # CloudFormation's limit, less room for the bucket's name.
        self.assertLess(len(template), 50_000)
