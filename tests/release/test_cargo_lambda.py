"""What only the functions that cargo-lambda has built can show."""

from deploy.stack import OnAStack, Target, mention
from loopback import eventually


class Built(OnAStack):
    @classmethod
    def own_parameters(cls):
        return {}

    def logs(self):
        found = self.aws.client("logs").filter_log_events(logGroupName=self.aws.resource("Logs"))
        return "".join(it["message"] for it in found["events"])

    def test_the_functions_can_still_catch_a_panic(self):
        Target.statuses.put(200)
        self.post(mention())
        eventually("the run's end", lambda: '"outcome":"handled"' in self.logs())
        self.assertNotIn("profile.release.panic", self.logs())
